"""The kinds of Paddle op that xpir keeps opaque, and why. `list_ops.py` puts them into ops.md."""

from typing import NamedTuple


class Kind(NamedTuple):
    title: str
    reason: str
    patterns: str
    """Shell patterns on the op's name, in either format. The first kind that matches has the op."""


KINDS = [
    Kind(
        "Sparse and string tensors",
        "xpir's tensors are dense and hold numbers.",
        """*_sp *_sr *_sr_grad *_selected_rows *_sparse_grad sparse_* faster_tokenizer""",
    ),
    Kind(
        "One vendor's devices or engines",
        "What they compute is defined by a library or a compiler that the file does not hold.",
        """*_xpu ap_* tensorrt_engine fusion_group *_float_status resnet_*
        fused_dconv_drelu_dbn fused_scale_bias_* add_group_norm_silu squeeze_excitation_block
        conv2d_inception_fusion yolo_box_head yolo_box_post onednn_to_paddle_layout transfer_layout
        max_pool2d_v2 quantize dequantize requantize multi_gru quant_linear""",
    ),
    Kind(
        "Parameter servers",
        "They read or write tables that live in another process, or prepare their rows.",
        """pull_* push_* distributed_* *listen_and_serv send send_and_recv send_barrier
        fetch_barrier fake_init pyramid_hash unzip *seqpool_cvm*""",
    ),
    Kind(
        "Communication",
        "They belong to one rank of a job that Paddle launches. Export the model from one device, "
        "and use `shard`.",
        """all_gather all_reduce all_to_all alltoall barrier broadcast reduce reduce_scatter c_*
        comm_init_all gen_nccl_id mp_allreduce_sum dist_concat partial_allgather partial_recv
        partial_send p_recv* p_send* recv_v2 send_v2 global_gather global_scatter sync_*_stream
        dgc*""",
    ),
    Kind(
        "Mixtures of experts",
        "They route tokens among ranks and experts, mostly in kernels that only GPUs have.",
        """moe* fused_moe random_routing cal_aux_loss *_expert_id batched_gemm int_bincount
        restrict_nonzero""",
    ),
    Kind(
        "Serving and training kernels for GPUs",
        "Most work on packed weights, caches or scales in a layout of their kernel's own, and a "
        "CPU Paddle runs few. Export the model without them.",
        """fused_[!e]* fused_elemwise_* fp8_* weight_*quantize llm_int8_linear
        apply_per_channel_scale *multihead_attention blha_get_max_len calc_reduced_attn_scores
        cross_entropy_with_softmax_bwd_w_downcast""",
    ),
    Kind(
        "Files, queues and Python",
        "They reach outside the program. Feed their results as inputs.",
        """load load_combine save save_combine read read_file decode_jpeg create_*_reader *queue*
        py_func""",
    ),
    Kind(
        "An executor's bookkeeping",
        "Paddle adds them as it prepares a run, to a copy of the program or for several devices.",
        """check_memory_continue copy_cross_scope get_places memcpy_d2h_multi_io fetch_v2 data
        run_program""",
    ),
    Kind(
        "Bytes read as another type",
        "xpir's casts convert numbers, and none of its ops can reach their bits.",
        """view_dtype lookup_table_dequant""",
    ),
    Kind(
        "Polygons in nested sequences",
        "Its input has three levels of LoD, for images, objects and polygons, and xpir takes two.",
        """generate_mask_labels""",
    ),
    Kind(
        "Branches on rows",
        "They are Paddle 1's `IfElse`, whose branches each get some rows of a batch. Use `where`.",
        """merge_lod_tensor* split_lod_tensor""",
    ),
    Kind(
        "Sequence ops in JSON",
        "Paddle 3's forms carry no offsets. Load the model's `.pdmodel`, from which they run.",
        """gru lod_reset lstm row_conv sequence_conv sequence_expand sequence_pool sequence_softmax
        attention_lstm match_matrix_tensor fusion_gru fusion_lstm fusion_seq*
        fused_embedding_fc_lstm beam_search* lod_array_length write_to_array""",
    ),
]
