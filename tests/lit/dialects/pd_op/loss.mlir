// RUN: %roundtrip
// RUN: xpir-run %s | filecheck %s

%x = pd_builtin.constant(values = [1, 2, 0, -1], shape = [2, 2])
%p = pd_builtin.constant(values = [0.25, 0.75, 0.5, 0.5], shape = [2, 2])
%targets = pd_builtin.constant(values = [0, 1, 1, 1], shape = [2, 2])
%label = pd_builtin.constant(values = [1, 0], shape = [2, 1], dtype = i64)
%classes = pd_builtin.constant(values = [1, 0], shape = [2], dtype = i64)
%guess = pd_builtin.constant(values = [1, 1], shape = [2, 1], dtype = i64)
%weight = pd_builtin.constant(values = [1, 3], shape = [2])
%column = pd_builtin.constant(values = [0.25, 0.5], shape = [2, 1])

%softmax, %hard = pd_op.cross_entropy_with_softmax(%x, %label)
pd_op.fetch(%softmax, name = "softmax", col = 0)
// CHECK{LITERAL}: softmax: float32[2, 2] = [[0.268941, 0.731059], [0.731059, 0.268941]]
pd_op.fetch(%hard, name = "hard", col = 1)
// CHECK-NEXT{LITERAL}: hard: float32[2, 1] = [[0.313262], [0.313262]]
%s1, %ignoring = pd_op.cross_entropy_with_softmax(%x, %label, ignore_index = 0)
pd_op.fetch(%ignoring, name = "ignoring", col = 2)
// CHECK-NEXT{LITERAL}: ignoring: float32[2, 1] = [[0.313262], [0]]
%s2, %soft = pd_op.cross_entropy_with_softmax(%x, %p, soft_label = true)
pd_op.fetch(%soft, name = "soft", col = 3)
// CHECK-NEXT{LITERAL}: soft: float32[2, 1] = [[0.563262], [0.813262]]
%s3, %of_probabilities = pd_op.cross_entropy_with_softmax(%p, %label, use_softmax = false)
pd_op.fetch(%of_probabilities, name = "of_probabilities", col = 4)
// CHECK-NEXT{LITERAL}: of_probabilities: float32[2, 1] = [[0.287682], [0.693147]]
%logistic = pd_op.sigmoid_cross_entropy_with_logits(%x, %targets)
pd_op.fetch(%logistic, name = "logistic", col = 5)
// CHECK-NEXT{LITERAL}: logistic: float32[2, 2] = [[1.31326, 0.126928], [0.693147, 1.31326]]
%weighted = pd_op.sigmoid_cross_entropy_with_logits(%x, %targets, pos_weight = %p, normalize = true)
pd_op.fetch(%weighted, name = "weighted", col = 6)
// CHECK-NEXT{LITERAL}: weighted: float32[2, 2] = [[0.269579, 0.023799], [0.0866434, 0.164158]]
%bce_loss = pd_op.bce_loss(%p, %targets)
pd_op.fetch(%bce_loss, name = "bce_loss", col = 7)
// CHECK-NEXT{LITERAL}: bce_loss: float32[2, 2] = [[0.287682, 0.287682], [0.693147, 0.693147]]
%log_loss = pd_op.log_loss(%column, %column, epsilon = 0.25)
pd_op.fetch(%log_loss, name = "log_loss", col = 8)
// CHECK-NEXT{LITERAL}: log_loss: float32[2, 1] = [[0.173287], [0.287682]]
%huber, %residual = pd_op.huber_loss(%x, %p, delta = 1)
pd_op.fetch(%huber, name = "huber", col = 9)
// CHECK-NEXT{LITERAL}: huber: float32[2, 2] = [[0.28125, 0.75], [0.125, 1]]
pd_op.fetch(%residual, name = "residual", col = 10)
// CHECK-NEXT{LITERAL}: residual: float32[2, 2] = [[-0.75, -1.25], [0.5, 1.5]]
%kldiv_loss = pd_op.kldiv_loss(%x, %p, reduction = "batchmean")
pd_op.fetch(%kldiv_loss, name = "kldiv_loss", col = 11)
// CHECK-NEXT: kldiv_loss: float32[] = -1.25274
%nll, %total_weight = pd_op.nll_loss(%x, %classes, weight = %weight)
pd_op.fetch(%nll, name = "nll", col = 12)
// CHECK-NEXT: nll: float32[] = -1.5
pd_op.fetch(%total_weight, name = "total_weight", col = 13)
// CHECK-NEXT: total_weight: float32[] = 4
%label_smooth = pd_op.label_smooth(%targets, epsilon = 0.5)
pd_op.fetch(%label_smooth, name = "label_smooth", col = 14)
// CHECK-NEXT{LITERAL}: label_smooth: float32[2, 2] = [[0.25, 0.75], [0.75, 0.75]]
%accuracy, %correct, %total = pd_op.accuracy(%column, %guess, %label)
pd_op.fetch(%accuracy, name = "accuracy", col = 15)
// CHECK-NEXT: accuracy: float32[] = 0.5
pd_op.fetch(%correct, name = "correct", col = 16)
// CHECK-NEXT: correct: int32[] = 1
pd_op.fetch(%total, name = "total", col = 17)
// CHECK-NEXT: total: int32[] = 2
