// What the program sees of its model. No type of nnet's is in it, since those differ by processor.
#pragma once

#include <memory>
#include <nnet/dispatch.hpp>
#include <string_view>

struct learner {
    virtual ~learner() = default;
    virtual void learn(float x, float y) = 0;
    virtual float predict(float x) = 0;
    [[nodiscard]] virtual std::string_view instruction_set() const = 0;
};

NNET_DECLARE_DISPATCHED(make_learner, std::unique_ptr<learner>());
