#include <cuda_occupancy.h>
#include <gtest/gtest.h>

#include <random>

#include "analysis/gpu/busiest_kernels.h"
#include "analysis/gpu/efficiency.h"
#include "analysis/gpu/limit_pass.h"
#include "report/sections.h"

namespace stepscope::analysis {
namespace {

GpuInfo gpu(int major, int minor, int warps, int blocks, int shared_kib) {
  return {.compute_major = major,
          .compute_minor = minor,
          .sm_count = 132,
          .max_warps_per_sm = warps,
          .max_blocks_per_sm = blocks,
          .registers_per_sm = 65536,
          .shared_bytes_per_sm = shared_kib << 10};
}

const GpuInfo kH100 = gpu(9, 0, 64, 32, 228);

int blocks_by_nvidia(const GpuInfo& gpu, const LaunchShape& shape) {
  cudaOccDeviceProp device;
  device.computeMajor = gpu.compute_major;
  device.computeMinor = gpu.compute_minor;
  device.maxThreadsPerBlock = 1024;
  device.maxThreadsPerMultiprocessor = 32 * gpu.max_warps_per_sm;
  device.regsPerBlock = device.regsPerMultiprocessor = gpu.registers_per_sm;
  device.warpSize = 32;
  device.numSms = gpu.sm_count;
  device.sharedMemPerBlock = 48 << 10;
  device.sharedMemPerMultiprocessor = gpu.shared_bytes_per_sm;
  device.reservedSharedMemPerBlock = gpu.compute_major >= 8 ? 1024 : 0;
  device.sharedMemPerBlockOptin = device.sharedMemPerMultiprocessor - device.reservedSharedMemPerBlock;
  cudaOccFuncAttributes kernel;
  kernel.maxThreadsPerBlock = 1024;
  kernel.numRegs = shape.registers;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  kernel.maxDynamicSharedSizeBytes = shape.shared_bytes;
  const cudaOccDeviceState state;
  cudaOccResult result{};
  EXPECT_EQ(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, shape.threads,
                                                    shape.shared_bytes),
            CUDA_OCC_SUCCESS);
  return result.activeBlocksPerMultiprocessor;
}

TEST(Occupancy, AgreesWithNvidiasCalculatorFromVoltaToBlackwell) {
  std::mt19937 random(1);
  for (const GpuInfo& device :
       {gpu(7, 0, 64, 32, 96), gpu(7, 5, 32, 16, 64), gpu(8, 0, 64, 32, 164), gpu(8, 6, 48, 16, 100),
        gpu(8, 9, 48, 24, 100), kH100, gpu(10, 0, 64, 32, 228), gpu(12, 0, 48, 24, 100)}) {
    for (int trial = 0; trial < 2000; ++trial) {
      const LaunchShape shape{.blocks = 1,
                              .shared_bytes = static_cast<std::uint32_t>(
                                  random() % (device.shared_bytes_per_sm - 1024) >> random() % 12),
                              .threads = static_cast<std::uint16_t>(1 + (random() % 1024 >> random() % 4)),
                              .registers = static_cast<std::uint16_t>(1 + (random() % 255 >> random() % 3))};
      ASSERT_EQ(theoretical_occupancy(device, shape).value_or(Occupancy{}).blocks_per_sm,
                blocks_by_nvidia(device, shape))
          << device.compute_major << "." << device.compute_minor << " trial " << trial;
    }
  }
}

TEST(Occupancy, NamesWhatCapsIt) {
  const auto cap = [](std::uint16_t threads, std::uint16_t registers, std::uint32_t shared) {
    return theoretical_occupancy(kH100, {1, shared, threads, registers})->cap;
  };
  EXPECT_EQ(cap(256, 32, 0), OccupancyCap::none);
  EXPECT_EQ(cap(32, 32, 0), OccupancyCap::block_size);
  EXPECT_EQ(cap(256, 128, 0), OccupancyCap::registers);
  EXPECT_EQ(cap(256, 32, 100 << 10), OccupancyCap::shared_memory);
  EXPECT_FALSE(theoretical_occupancy({}, {1, 0, 256, 32}));
}

void expect_use(TensorUse use, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) EXPECT_EQ(tensor_use(name), use) << name;
}

TEST(TensorCores, AreToldFromNamesAcrossLibrariesAndGenerations) {
  expect_use(
      TensorUse::missed,
      {"volta_sgemm_128x64_nn", "ampere_sgemm_32x128_tn", "volta_fp16_sgemm_fp16_128x128_nn",
       "ampere_scudnn_winograd_128x128_ldg1_ldg4_relu_tile148t_nt_v1",
       "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x256_8x4_nt_align1>(T1::Params)",
       "sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3_warpsize2x2x1_ffma_aligna4_alignc4",
       "cutlass3x_sm100_simt_sgemm_f32_f32_f32_f32_f32_128x128x16_1x1x1_3_tnn_align1",
       "void implicit_convolve_sgemm<float, float, 1024, 5, 5, 3, 3, 3, 1, false, false, true>(int)",
       "void cudnn::cnn::wgrad_alg0_engine<float, 128, 6, 7, 3, 3, 5, false, 512>(int)"});
  expect_use(TensorUse::used,
             {"volta_fp16_s884gemm_fp16_128x128_ldg8_f2f_nn", "turing_h1688gemm_256x128_ldg8_tn",
              "ampere_bf16_s16816gemm_bf16_128x64_ldg8_f2f_stages_32x6_nt",
              "nvjet_hsh_128x256_64x4_1x2_h_bz_coopA_NNN",
              "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x128x32_warpgroupsize1x1x1",
              "cutlass_80_tensorop_s1688gemm_64x64_32x6_tn_align4",
              "cutlass_80_tensorop_i16832gemm_s8_128x64_tn_align16"});
  expect_use(TensorUse::unaligned,
             {"void cutlass::Kernel<cutlass_75_tensorop_f16_s1688gemm_f16_128x128_tn_align1>(Params)",
              "cutlass_80_tensorop_bf16_s16816gemm_bf16_128x256_64x3_tn_align2"});
  expect_use(TensorUse::unknown,
             {"void gemv2T_kernel_val<int, int, float, 128, 16>(cublasGemvParams)", "triton_tem_fused_mm_3",
              "gemm_fusion_dot_12", "conv_depthwise2d_forward_kernel", "volta_dgemm_128x64_nn",
              "void cublasLt::splitKreduce_kernel<32, 16, int, float>()", "spin"});
}

TEST(TensorCores, CountersDecideWhereTheNameSaysNothing) {
  const auto use = [](float tensor, std::int64_t samples) {
    const KernelLimit sampled{.limit = GpuLimit::compute,
                              .counters = {{Counter::tensor_active, tensor, 1}},
                              .samples = samples,
                              .exclusive = true};
    return tensor_use("triton_tem_fused_mm_3", KernelKind::matrix, &sampled);
  };
  EXPECT_EQ(use(3, 50), TensorUse::missed);
  EXPECT_EQ(use(80, 50), TensorUse::used);
  EXPECT_EQ(use(3, 2), TensorUse::unknown);
}

TEST(Peaks, AreDenseAndGoByWholeWordsOfTheName) {
  EXPECT_EQ(peak_tflops("NVIDIA H100 80GB HBM3", Precision::bf16), 989);
  EXPECT_EQ(peak_tflops("NVIDIA H100 PCIe", Precision::bf16), 756);
  EXPECT_EQ(peak_tflops("A100-SXM4-40GB", Precision::bf16), 312);
  EXPECT_EQ(peak_tflops("Tesla V100-SXM2-16GB", Precision::fp16), 125);
  EXPECT_EQ(peak_tflops("NVIDIA GB200", Precision::bf16), 2500);
  EXPECT_FALSE(peak_tflops("NVIDIA RTX A1000", Precision::bf16));
  EXPECT_FALSE(peak_tflops("NVIDIA A100-SXM4-40GB MIG 1g.5gb", Precision::bf16));
  EXPECT_FALSE(peak_tflops("A100-SXM4-40GB", Precision::fp8));
}

std::optional<double> bf16_peak(std::string_view name) { return peak_tflops(name, Precision::bf16); }

TEST(Peaks, CoverExportModelsAndSmallerCards) {
  EXPECT_EQ(bf16_peak("NVIDIA H800"), 989);
  EXPECT_EQ(bf16_peak("NVIDIA H800 PCIe"), 756);
  EXPECT_EQ(bf16_peak("NVIDIA H20-3e"), 148);
  EXPECT_EQ(bf16_peak("NVIDIA A800-SXM4-80GB"), 312);
  EXPECT_EQ(bf16_peak("NVIDIA A30"), 165);
  EXPECT_EQ(bf16_peak("NVIDIA A40"), 149.7);
  EXPECT_EQ(bf16_peak("NVIDIA A10G"), 70);
}

TEST(Peaks, OfRtxCardsGoByTheWholeName) {
  EXPECT_EQ(bf16_peak("NVIDIA GeForce RTX 4090"), 165.2);
  EXPECT_EQ(peak_tflops("NVIDIA GeForce RTX 4090", Precision::fp32), 82.6);
  EXPECT_EQ(bf16_peak("NVIDIA GeForce RTX 3090 Ti"), 80);
  EXPECT_EQ(peak_bytes_per_second({.name = "NVIDIA GeForce RTX 3070 Ti"}), 608e9);
  EXPECT_EQ(peak_tflops("NVIDIA RTX A6000", Precision::fp32), 38.7);
  for (const char* name :
       {"NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA GeForce RTX 4090 D", "Quadro RTX 6000"})
    EXPECT_FALSE(bf16_peak(name)) << name;
}

TEST(Peaks, OfAVirtualGpuAreKnownOnlyIfItHasTheWholeCard) {
  EXPECT_EQ(bf16_peak("NVIDIA A10-24Q"), 125);
  EXPECT_EQ(bf16_peak("NVIDIA H100-80C"), 756);
  for (const char* name : {"NVIDIA A10-4Q", "GRID A100D-40C", "NVIDIA A100-1-5CME", "NVIDIA L40S-24Q"})
    EXPECT_FALSE(bf16_peak(name)) << name;
}

TEST(NcuCommand, ComesWithAWordOnDcgmWhereThatHoldsTheCounters) {
  EXPECT_NE(report::ncu_caveat({.compute_major = 8}).find("dcgmi profile --pause"), std::string::npos);
  EXPECT_EQ(report::ncu_caveat({.compute_major = 9}), "");
}

struct Load {
  float sms, issue, occupancy, dram;
};
constexpr Load kStreaming{100, 5, 85, 90}, kArithmetic{100, 95, 90, 2}, kIdle{};

class Limits : public testing::Test {
 protected:
  void kernel(std::string_view name, Duration from, Duration to, std::uint32_t blocks = 1000) {
    activity_.ops.push_back(
        {.start = Time{from}, .end = Time{to}, .name = names_.intern(name), .shape = {blocks, 0, 256, 32}});
  }

  /// One sample for each millisecond.
  void samples(Duration from, Duration to, Load load) {
    for (Time start{from}; start < Time{to}; start += 1ms)
      for (const auto& [counter, value] : {std::pair(Counter::sm_active, load.sms),
                                           {Counter::sm_issue, load.issue},
                                           {Counter::occupancy, load.occupancy},
                                           {Counter::dram_active, load.dram}})
        activity_.counters.push_back({start, start + 1ms, value, counter});
  }

  /// Feeds everything as one step, `busy` of which is compute.
  Step step(Duration length, Duration busy, bool measured = true) {
    Step step{.start = Time{}, .end = Time{length}, .length = length, .measured = measured};
    step.budget[BudgetPart::compute] = busy;
    pass_.feed(activity_);
    pass_.annotate(step);
    return step;
  }

  Names names_;
  KernelCatalog catalog_{names_, {}};
  LimitPass pass_{kH100, catalog_};
  Activity activity_;
};

TEST_F(Limits, IdleTimeDoesNotDiluteTheKernelsFigures) {
  kernel("copy", 0ms, 10ms);
  samples(0ms, 10ms, kStreaming);
  samples(10ms, 100ms, kIdle);
  const Step judged = step(100ms, 10ms);
  EXPECT_EQ(judged.limit, GpuLimit::memory);
  EXPECT_FLOAT_EQ(*mean_of(judged.counters, Counter::dram_active), 9);
}

TEST_F(Limits, KernelsAtDifferentLimitsAreMixedAndEachKeepsItsOwn) {
  kernel("copy", 0ms, 10ms);
  kernel("math", 10ms, 20ms);
  samples(0ms, 10ms, kStreaming);
  samples(10ms, 20ms, kArithmetic);
  EXPECT_EQ(step(20ms, 20ms).limit, GpuLimit::mixed);
  EXPECT_EQ(pass_.result().at("copy").limit, GpuLimit::memory);
  EXPECT_EQ(pass_.result().at("math").limit, GpuLimit::compute);
  EXPECT_EQ(pass_.result().at("math").samples, 10);
}

TEST_F(Limits, TooFewSamplesGiveUnknown) {
  kernel("copy", 0ms, 4ms);
  samples(0ms, 4ms, kStreaming);
  EXPECT_EQ(step(4ms, 4ms).limit, GpuLimit::unknown);
  EXPECT_EQ(pass_.result().at("copy").limit, GpuLimit::unknown);
}

TEST_F(Limits, AKernelThatSharedTheGpuGetsFiguresButNoLimit) {
  kernel("copy", 0ms, 10ms);
  kernel("math", 0ms, 10ms);
  samples(0ms, 10ms, kStreaming);
  step(10ms, 10ms);
  const KernelLimit math = pass_.result().at("math");
  EXPECT_EQ(math.limit, GpuLimit::unknown);
  EXPECT_EQ(math.samples, 10);
  EXPECT_FALSE(math.exclusive);
}

TEST_F(Limits, AnotherProcessesWorkIsNotTakenForOurs) {
  for (Duration start{}; start < 20ms; start += 1ms) kernel("ours", start, start + 600us);
  samples(0ms, 20ms, kStreaming);
  EXPECT_EQ(step(20ms, 12ms).limit, GpuLimit::unknown);
  EXPECT_FALSE(pass_.result().at("ours").exclusive);
}

TEST_F(Limits, SmallGridsThatFillTheGpuTogetherAreNotUnderutilized) {
  for (int stream = 0; stream < 4; ++stream) kernel("quarter", 0ms, 9ms, 33);
  kernel("alone", 9ms, 10ms, 33);
  const Step judged = step(10ms, 10ms);
  EXPECT_EQ(judged.time(Tally::small_grid_ns), 1ms);
  EXPECT_EQ(judged.limit, GpuLimit::unknown);
  EXPECT_EQ(pass_.result().at("alone").limit, GpuLimit::underutilized);
}

TEST_F(Limits, CollectivesAndGridsOfUnknownSizeAreNotSmall) {
  kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 0ms, 9ms, 2);
  kernel("unsized", 9ms, 10ms, 0);
  EXPECT_EQ(step(10ms, 1ms).time(Tally::small_grid_ns), 0ms);
}

TEST_F(Limits, WithoutATimelineAFullyUtilizedGpuIsStillJudged) {
  activity_.coverage.push_back({Time{}, Coverage::calls});
  activity_.counters.push_back({Time{-1ms}, Time{}, 100, Counter::utilization});
  samples(0ms, 10ms, kStreaming);
  EXPECT_EQ(step(10ms, 0ms, false).limit, GpuLimit::memory);
}

TEST_F(Limits, HowTheStreamIsCutMakesNoDifference) {
  std::mt19937 random(2);
  for (Duration start{}; start < 200ms; start += 1us * (1 + random() % 300))
    kernel(std::to_string(random() % 3), start, start + 1us * (1 + (random() % 3000 >> random() % 8)),
           1 + random() % 70);
  for (Duration start{}; start < 200ms; start += 10ms)
    samples(start, start + 10ms, random() % 2 == 0 ? kStreaming : kArithmetic);

  const auto run = [&](Duration cut) {
    LimitPass pass(kH100, catalog_);
    std::vector<Step> steps;
    for (Time from{}, next_step{}; next_step < Time{210ms}; from += cut) {
      Activity part = activity_;
      const auto outside = [&](const auto& record) {
        return !Interval{from, from + cut}.holds(record.start);
      };
      std::erase_if(part.ops, outside);
      std::erase_if(part.counters, outside);
      pass.feed(part);
      for (; next_step + 7ms <= std::min(from + cut, Time{210ms}); next_step += 7ms)
        pass.annotate(steps.emplace_back(Step{.start = next_step, .end = next_step + 7ms}));
    }
    return std::pair(steps, pass.result());
  };
  const auto whole = run(1s);
  EXPECT_GT(whole.first[3].time(Tally::small_grid_ns), 0ms);
  for (const Duration cut : {Duration{777us}, Duration{7ms}, Duration{33ms}})
    EXPECT_TRUE(run(cut) == whole) << cut.count();
}

}  // namespace
}  // namespace stepscope::analysis
