// Builds, copies, saves, loads and trains a large model that is a local variable.
#include <iostream>
#include <nnet/io/safetensors.hpp>
#include <nnet/nnet.hpp>
#include <vector>

using network = nnet::sequential<nnet::input<3200>, nnet::affine<3200>, nnet::relu,
                                 nnet::affine<10>, nnet::softmax>;

int main() { // NOLINT(bugprone-exception-escape): one fails the test, as it should
    const nnet::model<network> original{nnet::seed{1}};
    nnet::model<network> copy = original;
    const nnet::matrix<float> inputs(4, 3200, 0.1F);
    const std::vector<int> labels(4, 7);
    nnet::trainer trainer{
        copy, nnet::cross_entropy{}, nnet::sgd{.learn_rate = 0.01F}, {.batch = 4, .threads = 2}};
    trainer.step(inputs, labels);
    nnet::save(copy, "large.safetensors");
    const auto loaded = nnet::load<nnet::model<network>>("large.safetensors");

    nnet::workspace work{original, nnet::max_rows{1}};
    const auto probability = [&](const nnet::model<network>& model) {
        return model.forward(inputs.row(0), work)(0, 7);
    };
    const float before = probability(original);
    const float trained = probability(copy);
    const float reloaded = probability(loaded);
    std::cout << "before " << before << ", trained " << trained << ", loaded " << reloaded << '\n';
    return loaded.parameter_count() >= 10'000'000 && trained > before && reloaded == trained ? 0
                                                                                             : 1;
}
