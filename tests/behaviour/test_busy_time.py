"""Findings inside busy time: what each takes to show, what it would gain, and what it advises."""

import random
import sqlite3

import pytest
from support.export import Export, steps_of
from support.product import analyze, record, recording

FIXES = {
    "tensor_cores_unused",
    "tf32_matrices",
    "unaligned_shapes",
    "unfused_attention",
    "unfused_kernels",
    "unfused_optimizer",
    "layout_conversions",
}
H100, V100 = ("NVIDIA H100 80GB HBM3", 9, 0), ("Tesla V100-SXM2-32GB", 7, 0)


def eager(functor, tensors):
    pointers = f"std::array<char *, (unsigned long){tensors}>"
    return f"void at::native::vectorized_elementwise_kernel<(int)4, at::native::{functor}, {pointers}>(int)"


ADD, MUL = eager("CUDAFunctor_add<float>", 3), eager("BinaryFunctor<float, MulFunctor<float>>", 3)
SCALE, SHIFT = eager("AUnaryFunctor<float, MulFunctor<float>>", 2), eager("CUDAFunctorOnSelf_add<float>", 2)
TANH, EXP, SQRT = (eager(f"{name}_kernel_cuda()", 2) for name in ("tanh", "exp", "sqrt"))
DIVIDE, LERP = eager("BinaryFunctor<float, DivFunctor<float>>", 3), eager("lerp_scalar_kernel()", 3)
ADDCMUL, ADDCDIV = eager("addcmul_cuda_kernel()", 3), eager("addcdiv_cuda_kernel()", 4)
SUM = "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, sum_functor<float>>>()"
SOFTMAX = "void at::native::cunn_SoftMaxForward<8, c10::Half, float, SoftMaxForwardEpilogue>()"
SOFTMAX_BACK = "void at::native::cunn_SoftMaxBackward<8, c10::Half, float, SoftMaxBackwardEpilogue>()"
WARP_SOFTMAX = "void <unnamed>::softmax_warp_forward<float, float, float, (int)10, (bool){}, (bool)0>()"
BF16, SGEMM, TF32 = "nvjet_tst_256x128_64x4_NNT", "ampere_sgemm_128x64_tn", "nvjet_sm90_sss_128x128_NNT"
ODD = "cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_nn_align1"
TO_LAST, TO_FIRST = "cudnn::ops::nchwToNhwcKernel<float>()", "cudnn::ops::nhwcToNchwKernel<float>()"
CONV = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc_tilesize128x128x64_warpgroupsize1"


@pytest.fixture
def report_on(tmp_path):
    def run(*kernels, gpu=H100, pause=0):
        """Each kernel is a name, a length in ms and perhaps a stream."""
        job = Export()
        steps_of(job, 6, lambda _: [(job.kernel(*kernel), job.pause(pause)) for kernel in kernels])
        path = job.save(tmp_path / f"{len(list(tmp_path.iterdir()))}.sqlite")
        with sqlite3.connect(path) as db:
            db.execute("DROP TABLE TARGET_INFO_GPU")
            db.execute("CREATE TABLE TARGET_INFO_GPU (id, smCount, name, computeMajor, computeMinor)")
            db.execute("INSERT INTO TARGET_INFO_GPU VALUES (0, 132, ?, ?, ?)", gpu)
        return analyze(path)

    return run


def fixes(report):
    return {found["id"]: found for found in report["findings"] if found["id"] in FIXES}


def gains(report):
    return {name: found["recoverable_ms"] for name, found in fixes(report).items()}


def about(**expected):
    return pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("gpu", "kernel", "finding", "speedup"),
    [
        (H100, SGEMM, "tensor_cores_unused", 989 / 67),
        (H100, "ampere_sgemm_32x32_sliced1x4_tn", "tensor_cores_unused", (2 * 989 / 67) ** 0.5),
        (H100, "fmha_cutlassF_f32_aligned_64x64_rf_sm80(Params)", "tensor_cores_unused", 9),
        (H100, TF32, "tf32_matrices", 2),
        (H100, "cutlass_80_tensorop_s1688gemm_128x128_16x5_nt_align4", "tf32_matrices", 2),
        (H100, "cutlass_tensorop_s1688fprop_optimized_tf32_128x128_16x4_nhwc_align4", "tf32_matrices", 2),
        (H100, ODD, "unaligned_shapes", 4.5),
        (V100, "volta_sgemm_128x64_nn", "tensor_cores_unused", 125 / 15.7),
        (V100, "volta_scudnn_128x64_relu_medium_nn_v1", "tensor_cores_unused", 4),
        (("A100-SXM4-40GB", 8, 0), ODD.replace("align1", "align2"), "unaligned_shapes", 1.5),
        (("NVIDIA A100-SXM4-40GB MIG 1g.5gb", 8, 0), SGEMM, "tensor_cores_unused", 16),
        (("NVIDIA GeForce RTX 4070 Laptop GPU", 8, 9), SGEMM, "tensor_cores_unused", 2),
        (H100, "cutlass3x_sm90_tensorop_s64x128x8gemm_f32_f32_f32_128x128x32_align4", "tf32_matrices", 2),
        (("NVIDIA B200", 10, 0), "cutlass3x_sm100_tensorop_s256x256x8tf32gemm_f32", "tf32_matrices", 2.05),
    ],
)
def test_a_slow_matrix_kernel_is_judged_against_its_gpu(gpu, kernel, finding, speedup, report_on):
    report = report_on((kernel, 10), gpu=gpu)
    assert gains(report) == pytest.approx({finding: 10 - 10 / speedup}, rel=0.003)
    low, high = fixes(report)[finding]["recoverable_range_ms"]
    assert low < gains(report)[finding] < high < 10
    assert f"{speedup:.1f}x" in fixes(report)[finding]["assumption"]


@pytest.mark.parametrize(
    ("gpu", "kernel"),
    [
        (("Tesla P100-PCIE-16GB", 6, 0), "maxwell_sgemm_128x64_nn"),
        (("Tesla P100-PCIE-16GB", None, None), "maxwell_sgemm_128x64_nn"),
        (("NVIDIA GeForce GTX 1660", 7, 5), "volta_sgemm_128x64_nn"),
        (("Tesla T4", 7, 5), "turing_fp16_s1688gemm_fp16_128x128_ldg8_f2f_tn"),
        (H100, "fmha_cutlassF_bf16_aligned_64x64_rf_sm80(AttentionKernel<cutlass::bfloat16_t>::Params)"),
        (H100, "sm90_xmma_gemm_f64f64_f64f64_f64_nn_n_tilesize128x128x32_tensor16x8x16"),
        (H100, "gemm_fusion_dot_6"),
        (("NVIDIA T1000 8GB", 7, 5), "volta_sgemm_128x64_nn"),
        (H100, "cutlass_90_tensorop_d1684gemm_128x128x16_1x1x1_3_nnn_align1"),
        (H100, "cutlass_80_tensorop_z884gemm_32x32_16x3_nn_align1"),
        (H100, "cutlass_80_tensorop_c1688tf32gemm_64x64_16x4_nn_align1"),
        (H100, "sm80_xmma_gemm_cf32cf32_f32f32_cf32_tn_n_tilesize32x64x8_ffma_aligna8"),
        (H100, "ampere_cgemm_64x64_nn"),
    ],
)
def test_nothing_is_offered_that_the_gpu_or_the_name_does_not_show(gpu, kernel, report_on):
    assert not fixes(report_on((kernel, 10), gpu=gpu))


def test_the_remedy_for_precision_is_one_that_the_gpu_has_and_the_job_lacks(report_on):
    def remedy(*kernels, gpu=H100):
        return fixes(report_on(*kernels, (TANH, 1), gpu=gpu))["tensor_cores_unused"]["remedy"]

    assert "allow TF32" in remedy((SGEMM, 10))
    assert "TF32" not in remedy((SGEMM, 10), (TF32, 1))
    assert "TF32" not in remedy((SGEMM, 10), gpu=("NVIDIA GeForce RTX 4090", 8, 9))
    assert "in float16" in remedy((SGEMM, 10), gpu=V100)
    assert "multiples of 8" in remedy(("volta_fp16_sgemm_fp16_128x128_nn", 10), gpu=V100)


def test_a_name_that_only_looks_like_a_products_is_none(report_on):
    names = (
        "fbgemm_gpu::permute_2D_data_kernel<int>()",
        "sm50_xmma_pooling_fw_4d_FP16FP32NHWC_Average",
        BF16,
    )
    kernels = report_on(*[(name, 1) for name in names])["ranks"][0]["kernels"]
    assert [kernel["name"] for kernel in kernels if kernel["kind"] == "matrix"] == [BF16]


def test_a_gain_shows_from_a_tenth_of_the_step(report_on):
    assert gains(report_on((TO_LAST, 0.6), (CONV, 8.9), (TO_FIRST, 0.5))) == about(layout_conversions=1.1)
    assert not fixes(report_on((TO_LAST, 0.5), (CONV, 9.1), (TO_FIRST, 0.4)))


def test_kernels_that_overlap_share_their_gain(report_on):
    assert gains(report_on((TF32, 10, 7), (TF32, 10, 8))) == about(tf32_matrices=5)


def test_fusion_saves_the_write_and_the_read_between_neighbours(report_on):
    # Each tensor takes 1 ms to move. Of 2 + 2 + 1, the fused kernel is left with one read.
    assert gains(report_on((BF16, 5), (SCALE, 2), (TANH, 2), (SUM, 1))) == about(unfused_kernels=4)
    assert gains(report_on((BF16, 5), (TANH, 2), (ADD, 3))) == about(unfused_kernels=2.5)


def test_a_chain_goes_on_past_the_work_on_a_reductions_result(report_on):
    norm = [(SCALE, 2), (SUM, 1), (SHIFT, 0.003), (SQRT, 0.003), (TANH, 2)]
    assert gains(report_on((BF16, 5), *norm)) == about(unfused_kernels=3)


@pytest.mark.parametrize(
    "kernels",
    [
        [(TANH, 4), (BF16, 1), (ADD, 4), (BF16, 1)],
        [(ADD, 4), (ADD, 4), (ADD, 4), (BF16, 1)],
        [(SUM, 4), (TANH, 4), (BF16, 1)],
        [(TANH, 4, 7), (ADD, 4, 8)],
        [(TANH, 4), (ADD, 0.01), (BF16, 1)],
        [("triton_poi_fused_add_0", 4), ("triton_red_fused_sum_1", 4), ("loop_add_fusion", 4)],
    ],
    ids=["no neighbours", "other tensors", "after a reduction", "two streams", "other sizes", "compiled"],
)
def test_elementwise_time_alone_is_no_case_for_fusion(kernels, report_on):
    assert not fixes(report_on(*kernels))


def test_a_compiled_job_is_not_told_to_compile(report_on):
    chain = [(BF16, 1), (SCALE, 2), (TANH, 2)]
    assert "with torch.compile" in fixes(report_on(*chain))["unfused_kernels"]["remedy"]
    compiled = report_on(*chain, ("triton_poi_fused_add_0", 1))
    assert "graph breaks" in fixes(compiled)["unfused_kernels"]["remedy"]


@pytest.mark.parametrize(
    "middle",
    [
        [(SCALE, 2), (SOFTMAX, 2)],
        [(WARP_SOFTMAX.format(0), 4)],
        [(SUM, 0.5), (ADD, 1), (EXP, 1), (SUM, 0.5), (DIVIDE, 1)],
        [("triton_per_fused__softmax_div_2", 4)],
        [("loop_exponential_fusion", 1.5), ("input_reduce_fusion", 1), ("loop_divide_fusion", 1.5)],
        [("void attn_softmax_v2<__half, 4>(__half*)", 4)],
    ],
    ids=["eager", "short rows", "by hand", "Triton", "XLA", "DeepSpeed"],
)
def test_fused_attention_keeps_only_a_part_of_its_products(middle, report_on):
    assert gains(report_on((BF16, 3), (BF16, 1), *middle, (BF16, 1), (BF16, 3))) == about(unfused_attention=5)


def test_attentions_backward_pass_has_four_products(report_on):
    around = [(BF16, 3), (BF16, 1), (BF16, 1)]
    report = report_on(*around, (SOFTMAX_BACK, 3), *reversed(around))
    assert gains(report) == about(unfused_attention=5)


@pytest.mark.parametrize(
    "middle",
    [
        [(WARP_SOFTMAX.format(1), 4)],
        [(SOFTMAX.replace("SoftMaxForwardE", "LogSoftMaxForwardE"), 4)],
        [(SOFTMAX, 2), (SOFTMAX_BACK, 2)],
        [(SOFTMAX, 4), ("at::native::sbtopk::gatherTopK<float>()", 0.1)],
        [(SOFTMAX, 0.4), (TANH, 3)],
        [("triton_softmax_4", 4)],
    ],
    ids=["warp loss", "loss", "both ways", "top k", "router", "XLA's norm"],
)
def test_other_softmaxes_are_not_attention(middle, report_on):
    assert "unfused_attention" not in fixes(report_on((BF16, 4), *middle, (BF16, 4)))


def test_attention_takes_its_unaligned_products_and_leaves_those_in_fp32(report_on):
    assert set(fixes(report_on((ODD, 4), (SOFTMAX, 4), (ODD, 4)))) == {"unfused_attention"}
    report = report_on((SGEMM, 4), (SOFTMAX, 4), (SGEMM, 4))
    assert gains(report) == about(unfused_attention=4, tensor_cores_unused=7.45)
    assert "16-bit" in fixes(report)["unfused_attention"]["remedy"]


def update(kernels, sizes):
    """Each kernel with the tensors that it moves, for one parameter after another."""
    return [(name, 0.002 + size * tensors) for size in sizes for name, tensors in kernels]


ADAM = [(SCALE, 2), (LERP, 3), (SCALE, 2), (ADDCMUL, 3), (SQRT, 2), (SCALE, 2), (SHIFT, 2), (ADDCDIV, 4)]
MOMENTUM = [(SCALE, 2), (ADD, 3), (ADD, 3)]


def test_a_fused_optimizer_moves_each_tensor_once(report_on):
    assert gains(report_on((BF16, 5), *update(ADAM, [0.1] * 6))) == about(unfused_optimizer=6.85)
    assert gains(report_on((BF16, 5), *update(MOMENTUM, [1, 0.01] * 3))) == about(unfused_optimizer=5.34)


def test_a_few_turns_or_even_sums_are_no_optimizer(report_on):
    assert set(fixes(report_on((BF16, 5), *update(ADAM, [0.1] * 5)))) == {"unfused_kernels"}
    assert set(fixes(report_on((BF16, 5), *update(MOMENTUM, [0.3] * 6)))) == {"unfused_kernels"}


def test_launch_overhead_names_an_optimizer_that_makes_the_launches(report_on):
    def remedy(*kernels):
        found = {found["id"]: found for found in report_on(*kernels, pause=0.1)["findings"]}
        return found["launch_overhead"]["remedy"]

    assert "fused=True" in remedy(*[(BF16, 0.01)] * 180, *update(ADAM, [0] * 6))
    assert "fused=True" not in remedy(*[(BF16, 0.01)] * 200, *update(ADAM, [0] * 6))


@pytest.mark.parametrize("seed", range(8))
def test_the_gains_together_never_exceed_the_busy_time(seed, report_on):
    dice = random.Random(seed)
    pieces = [[ODD, SOFTMAX, ODD], [SGEMM, SCALE, SOFTMAX_BACK, TF32], [TO_LAST], [TANH, ADD, SUM], [EXP]]
    names = [name for _ in range(12) for name in dice.choice(pieces)]
    report = report_on(*[(name, dice.uniform(0.01, 2), dice.choice([7, 7, 7, 8])) for name in names])
    assert 0 < sum(gains(report).values()) <= report["ranks"][0]["budget_ms"]["compute"]


def test_the_real_fp32_job_gains_what_its_matrices_did():
    def matrices_ms(report):
        (rank,) = report["ranks"]
        work = sum(k["work_ms"] for k in rank["kernels"] if k["kind"] in ("matrix", "attention"))
        return work / len(rank["steps"])

    slow, fixed = (analyze(recording(f"nsys/{job}.sqlite.xz")) for job in ("fp32", "fp32_fixed"))
    assert gains(slow) == about(tensor_cores_unused=matrices_ms(slow) - matrices_ms(fixed))
    assert not fixes(fixed)


def test_a_monitored_job_gets_the_same_gain_from_its_steps_alone(tmp_path):
    path = record("fp32", tmp_path, mode="monitor")
    assert gains(analyze(path)) == about(**gains(analyze(recording("nsys/fp32.sqlite.xz"))))


@pytest.mark.parametrize("job", ["nsys/healthy", "nsys/loader_fixed", "public/sc25_data_parallel"])
def test_tuned_jobs_get_no_finding(job):
    assert analyze(recording(f"{job}.sqlite.xz"))["findings"] == []


def test_fp32_attention_comes_before_the_loader():
    first, second = analyze(recording("public/sc25_baseline.sqlite.xz"))["findings"][:2]
    assert "fmha_cutlassB_f32" in first["evidence"] and 0.7 * 715 < first["recoverable_ms"] < 785
    assert second["id"] == "input_stall"


@pytest.mark.parametrize(
    ("job", "finding", "modules"),
    [
        ("timesformer", "unfused_attention", {"TimesformerSelfAttention"}),
        ("qwen", "unfused_kernels", {"Qwen2RMSNorm", "Qwen2Attention"}),
    ],
)
def test_findings_name_the_modules_and_the_line(job, finding, modules):
    found = fixes(analyze(recording(f"torch_profiler/{job}.json.gz")))
    assert set(found) == {finding}
    assert all(module in found[finding]["evidence"] for module in modules)
    site = found[finding]["sites"][0]
    assert site["file"].startswith("modeling_") and site["line"] > 0
