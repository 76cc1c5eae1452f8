// The model, which is compiled once for each instruction set. Define no global with a constructor
// here: that would run on every processor.
#include "learner.hpp"

#include <nnet/nnet.hpp>

namespace {

using model = nnet::model<nnet::sequential<nnet::input<1>, nnet::affine<1>>>;

class line_learner final : public learner {
public:
    void learn(float x, float y) override {
        trainer_.step(nnet::matrix_view{&x, 1, 1}, nnet::matrix_view{&y, 1, 1});
    }

    float predict(float x) override {
        return model_.forward(nnet::matrix_view{&x, 1, 1}, work_)(0, 0);
    }

    [[nodiscard]] std::string_view instruction_set() const override {
        return nnet::cpu::instruction_set();
    }

private:
    model model_{nnet::seed{1}};
    nnet::workspace<model> work_{model_, nnet::max_rows{1}};
    nnet::trainer<model, nnet::squared_error, nnet::sgd> trainer_{model_, {}, {.learn_rate = 0.2F}};
};

std::unique_ptr<learner> make_line_learner() { return std::make_unique<line_learner>(); }

} // namespace

NNET_DEFINE_DISPATCHED(make_learner, make_line_learner);
