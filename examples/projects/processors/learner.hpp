// What the program sees of its model. No type of nnet's is in it, since those differ by processor.
#pragma once

#include <string_view>

struct learner {
    virtual ~learner() = default;
    virtual void learn(float x, float y) = 0;
    virtual float predict(float x) = 0;
    [[nodiscard]] virtual std::string_view instruction_set() const = 0;
};

// The caller owns the result. C linkage gives objcopy a plain name to keep.
extern "C" {
learner* make_baseline_learner();
learner* make_avx2_learner();
learner* make_avx512_learner();
}
