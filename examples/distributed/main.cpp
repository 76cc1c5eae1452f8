// A long run: trains on Fashion-MNIST in any number of processes, and survives being killed.
//
//     mpirun -n 2 build/examples/distributed run
//     tensorboard --logdir run
#include <cstddef>
#include <exception>
#include <filesystem>
#include <iostream>
#include <nnet/io/checkpoint.hpp>
#include <nnet/io/tensorboard.hpp>
#include <nnet/nnet.hpp>
#include <nnet/train/mpi.hpp>
#include <span>
#include <string>
#include <vector>

#include "../fashion_mnist/data.hpp"

namespace {

// clang-format off
using classifier = nnet::sequential<
    nnet::input<fashion::side * fashion::side>,
    nnet::affine<256>, nnet::relu,
    nnet::affine<128>, nnet::relu,
    nnet::affine<10>, nnet::softmax>;
// clang-format on

void report_to(const std::filesystem::path& run, auto& trainer,
               const nnet::model<classifier>& model) {
    const nnet::tensorboard board{run};
    board.watch(trainer, 50);
    trainer.on_progress(nnet::progress_bar{});
    trainer.on_epoch([board, &model](const nnet::epoch_report& report) {
        board.histogram("first weights", model.parameters().get(0, "weight").flat(), report.steps);
        std::cout << report << '\n' << std::flush;
    });
}

void train(const std::filesystem::path& run, const std::filesystem::path& data) {
    const nnet::mpi::session world;
    const bool first = world.rank() == 0;
    const fashion::data_set known = fashion::read_data(data, "train");
    const fashion::data_set test = fashion::read_data(data, "t10k");

    // A tenth of the images is held out to steer the learning rate. Each process takes its own part
    // of both sets, and a dataset copies nothing.
    const std::size_t kept = known.labels.size() * 9 / 10;
    const auto part = [&](std::size_t begin, std::size_t end) {
        return nnet::dataset{known.images.slice_rows(begin, end - begin),
                             std::span{known.labels}.subspan(begin, end - begin)}
            .part(world.rank(), world.size());
    };

    // The batch is that of one process. A step sums the gradients of all of them.
    nnet::model<classifier> model{nnet::seed{1}};
    nnet::trainer trainer{model,
                          nnet::cross_entropy{},
                          nnet::sgd{.learn_rate = 0.05F, .momentum = 0.9F},
                          {.batch = 64, .clip_norm = 5}};
    nnet::mpi::distribute(trainer);

    // After a crash, the same command goes on from here, to the same result.
    std::filesystem::create_directories(run);
    if (nnet::keep_checkpoint(trainer, run / "checkpoint.safetensors", {.every = 200}) && first)
        std::cout << "resuming after step " << trainer.steps() << '\n';
    if (first) report_to(run, trainer, model);

    trainer.fit(part(0, kept), part(kept, known.labels.size()),
                {.epochs = 15, .newbob = nnet::newbob{.keep_rate_epochs = 4}});

    // Like training, this is a call that every process makes.
    const auto score =
        trainer.evaluate(nnet::dataset{test.images, test.labels}.part(world.rank(), world.size()));
    if (!first) return;
    nnet::save(model, run / "model.safetensors");
    std::cout << "test: " << score << '\n';
}

} // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.empty() || arguments.size() > 2 || arguments[0].starts_with('-')) {
        std::cerr << "Usage: [mpirun -n PROCESSES] distributed RUN_FOLDER [DATA_FOLDER]\n";
        return 2;
    }
    train(arguments[0], arguments.size() == 2 ? arguments[1] : fashion::usual_folder);
} catch (const std::exception& error) {
    std::cerr << "distributed: " << error.what() << '\n';
    return 1;
}
