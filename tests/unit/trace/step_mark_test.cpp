#include "trace/step_mark.h"

#include <gtest/gtest.h>

namespace stepscope {
namespace {

TEST(StepMark, TheNumberIsTheOneThatTheLabelCallsAStep) {
  for (const char* label : {"step 12", "ProfilerStep#12", "Step: 0012", "iter_12", "iteration[12]", "step12",
                            "epoch 3, step 12/500", "rank 7 batch_idx=12", "batch 2 of global_step=12",
                            "step 12 loss 0.5", "train 12", "12/500", "conv2d 12", "12"})
    EXPECT_EQ(step_mark(label).job_step(), 12) << label;
}

TEST(StepMark, ALabelWithNoClearNumberGivesNone) {
  for (const char* label : {"", "step", "conv2d", "epoch 3 rank 7", "step 99999999999999999999"})
    EXPECT_EQ(step_mark(label).job_step(), std::nullopt) << label;
}

TEST(StepMark, APayloadGivesWayOnlyToANumberThatIsCalledAStep) {
  EXPECT_EQ(step_mark("step", 0).job_step(), 0);
  EXPECT_EQ(step_mark("resnet50", 12).job_step(), 12);
  EXPECT_EQ(step_mark("step 12", 4096).job_step(), 12);
}

TEST(StepMark, OnlyThePackagesPayloadIsTokens) {
  EXPECT_EQ(step_mark("step 12", 4096).tokens, 0);
  EXPECT_EQ(step_mark("stepscope.step 12", 4096).tokens, 4096);
  EXPECT_EQ(step_mark("stepscope.step", 4096).job_step(), std::nullopt);
  EXPECT_EQ(step_mark("stepscope.step 12", INT64_MAX).tokens, 0);
}

}  // namespace
}  // namespace stepscope
