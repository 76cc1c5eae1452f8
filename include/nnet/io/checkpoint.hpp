// Checkpoints: a model's file that also holds its trainer's state. It needs nlohmann/json and
// Boost.CRC.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <ostream>
#include <sstream>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>

#include "nnet/io/atomic_file.hpp"
#include "nnet/io/checkpoint_file.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/safetensors.hpp" // IWYU pragma: export
#include "nnet/train/team.hpp"
#include "nnet/train/trainer.hpp"

namespace nnet {
namespace detail {

/// Of several processes, the first writes for all.
template <class Training>
void write_checkpoint(Training& state, const std::string& path) {
    if (state.others && state.others->rank != 0) return;
    const tensor_file file = to_checkpoint(state);
    blaming(path, [&] {
        write_atomically(path, [&](std::ostream& to) { write_tensor_file(file, to); }, ".partial");
    });
}

/// Of several processes, the first reads for all. Returns whether there was a file.
bool read_checkpoint(auto& state, const std::filesystem::path& path, bool required) {
    bool found = false;
    together(state.others.get(), [&] {
        check_at_rest(state);
        tensor_file file;
        if (!state.others || state.others->rank == 0) {
            std::error_code ignored; // opening the file reports it
            found = required || std::filesystem::status(path, ignored).type() !=
                                    std::filesystem::file_type::not_found;
            if (found) file = blaming(path.native(), [&] { return read_tensor_file(path); });
        }
        found = state.call(occasion::share, {.flag = found}).flag;
        if (!found) return;
        if (state.others) {
            std::ostringstream out;
            write_tensor_file(file, out);
            std::string bytes = std::move(out).str();
            state.others->share(bytes);
            std::istringstream in{std::move(bytes)};
            file = read_tensor_file(in);
        }
        blaming(path.native(), [&] { restore_checkpoint(state, file); });
    });
    return found;
}

} // namespace detail

/// Atomic: if it throws or the program dies, a checkpoint that was there is still whole. Throws
/// `non_finite_error` if a parameter is infinite or NaN.
template <class Model, class Loss, class Optimiser>
void save(trainer<Model, Loss, Optimiser>& source, const std::filesystem::path& path) {
    auto& state = detail::inside(source);
    // A callback may be on one rank alone.
    const bool in_callback = state.others && state.others->depth > 0;
    detail::together(in_callback ? nullptr : state.others.get(),
                     [&] { detail::write_checkpoint(state, path); });
}

/// Takes the trainer and its model back to a checkpoint. If it throws, they are as they were.
template <class Model, class Loss, class Optimiser>
void load(trainer<Model, Loss, Optimiser>& target, const std::filesystem::path& path) {
    auto& state = detail::inside(target);
    detail::read_checkpoint(state, path, true);
    state.fits = std::max(state.fits, state.course.settled_fits);
}

struct checkpoint_options {
    std::size_t every = 1000; ///< Steps. With 0, it is saved only after each epoch.
};

/// Loads the checkpoint if there is one, and says so. If there is none, it saves one at once, which
/// shows that it can. From now on the trainer saves it every so many steps, after each epoch and
/// when it is stopped, each time after its callbacks.
template <class Model, class Loss, class Optimiser>
bool keep_checkpoint(trainer<Model, Loss, Optimiser>& subject, const std::filesystem::path& path,
                     const checkpoint_options& options = {}) {
    auto& state = detail::inside(subject);
    const bool resumed = detail::read_checkpoint(state, path, false);
    if (!resumed) save(subject, path);
    state.checkpoint = {&detail::write_checkpoint<std::remove_reference_t<decltype(state)>>,
                        std::filesystem::absolute(path), options.every};
    return resumed;
}

} // namespace nnet
