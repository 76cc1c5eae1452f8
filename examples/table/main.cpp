// Learns to predict one column of a CSV file from the others: `table FILE COLUMN MODEL`.
#include <iostream>
#include <nnet/io/csv.hpp>
#include <nnet/io/safetensors.hpp>
#include <nnet/tables.hpp>

int main(int count, char** arguments) try {
    using namespace nnet;
    if (count != 4) throw argument_error{"usage: table FILE COLUMN MODEL"};
    const csv::table file{arguments[1]};
    const auto [labels, names] = file.classes(arguments[2]);
    const auto [training, held_out] = shuffled_split(file.numbers_except({arguments[2]}), labels);
    using network =
        sequential<input<dynamic>, standardise, affine<64>, relu, affine<dynamic>, softmax>;
    model<network> net{seed{1}, widths{training.inputs.columns(), names.size()}};
    fit_standardise(net, training);
    trainer{net, cross_entropy{}, adam{}, {.batch = 16}}.fit(training, held_out, {.epochs = 100});
    workspace work{net, max_rows{held_out.inputs.rows()}};
    std::cout << confusion_matrix{net.forward(held_out.inputs, work), held_out.targets, names};
    save(net, arguments[3]);
} catch (const std::exception& fault) {
    std::cerr << fault.what() << '\n';
    return 1;
}
