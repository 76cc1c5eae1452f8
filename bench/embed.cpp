// Times all-MiniLM-L6-v2 on one text of 128 tokens. It prints the text's embedding, and then the
// median microseconds of a call.
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>

#include "pretrained.hpp"

int main(int argc, char** argv) try {
    using network = nnet::sequential<transformers::minilm, nnet::mean_over_time>;
    nnet::matrix<std::int32_t> text(128, 2);
    for (std::size_t t = 0; t < text.rows(); ++t) text(t, 0) = static_cast<int>(2000 + 37 * t);
    bench::with_frozen<network>(
        {argv + 1, argv + argc}, transformers::bert_names(6), [&](const auto& model) {
            nnet::workspace work{model, nnet::max_rows{text.rows()}};
            for (const float value : model.forward(text, work).row(0)) std::cout << value << ' ';
            std::cout << '\n'
                      << bench::median_microseconds([&] { model.forward(text, work); }) << '\n';
        });
} catch (const std::exception& failure) {
    std::cerr << "embed: " << failure.what() << '\n';
    return 1;
}
