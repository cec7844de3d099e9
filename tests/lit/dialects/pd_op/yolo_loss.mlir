// RUN: %roundtrip
// RUN: xpir-run %s
// The expected values are those of Paddle 3.3.1 on a CPU.

%x = pd_builtin.constant(values = [0.5, 1.75, -1.5, 1.25, -1.5, -2.25, 1, -1.5, 1, -1, 0.25, 1.75, 1.75, -0.25, -1.5, -1.25, 1.5, 0.25, -1.5, 1.5, 2, 2, 0.5, 2, 0.25, 0, 2, 0.25], shape = [1, 7, 2, 2])
%boxes = pd_builtin.constant(values = [0.3, 0.6, 0.3, 0.4, 0.7, 0.2, 0.9, 0.5, 0, 0, 0, 0], shape = [1, 3, 4])
%labels = pd_builtin.constant(values = [1, 0, 0], shape = [1, 3], dtype = i32)
%scores = pd_builtin.constant(values = [0.5, 1, 1], shape = [1, 3])

%loss, %targets, %matches = pd_op.yolo_loss(%x, %boxes, %labels, anchors = [20, 25, 50, 30], anchor_mask = [0], class_num = 2, ignore_thresh = 0.05)
check.expect_close(%loss, values = [10.4148], shape = [1])
check.expect_close(%targets, values = [-1, -1, 1, -1], shape = [1, 1, 2, 2])
check.expect_close(%matches, values = [0, -1, -1], shape = [1, 3], dtype = i32)
%mixed, %unused_a, %unused_b = pd_op.yolo_loss(%x, %boxes, %labels, gt_score = %scores, anchors = [20, 25, 50, 30], anchor_mask = [1], class_num = 2, use_label_smooth = false, scale_x_y = 1.2)
check.expect_close(%mixed, values = [10.6833], shape = [1])
