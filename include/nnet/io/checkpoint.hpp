// Checkpoints: a model's file that also holds its trainer's state. It needs nlohmann/json and
// Boost.CRC.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <ostream>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>

#include "nnet/io/atomic_file.hpp"
#include "nnet/io/checkpoint_claim.hpp"
#include "nnet/io/checkpoint_file.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/safetensors.hpp" // IWYU pragma: export
#include "nnet/train/parallel/process_group.hpp"
#include "nnet/train/trainer.hpp"

namespace nnet {
namespace detail {

/// Of several processes, the first writes for all.
template <class Model>
void write_checkpoint(training<typename Model::backend_type>& state,
                      const std::filesystem::path& path) {
    if (state.others && state.others->rank != 0) return;
    const auto model_file = [&state] {
        return unsealed_tensor_file(*static_cast<const Model*>(state.model.whole));
    };
    save_tensor_file(to_checkpoint(state, model_file), path);
}

template <class Model>
void write_kept_checkpoint(training<typename Model::backend_type>& state, const std::string& path) {
    if (state.checkpoint.claim) blaming(path, [&] { state.checkpoint.claim->before_saving(); });
    write_checkpoint<Model>(state, path_from(path));
}

/// Loads the model's part of a checkpoint.
using model_restorer = void (*)(void* model, const tensor_file&, const architecture&);

template <class Model>
void restore_model(void* model, const tensor_file& file, const architecture& found) {
    restore(*static_cast<Model*>(model), file, found);
}

/// Of several processes, the first reads for all. Returns whether there was a file, which only
/// one that is `kept` may lack.
template <class Backend>
bool read_checkpoint(training<Backend>& state, const std::filesystem::path& path, bool kept,
                     model_restorer restore_model) {
    bool found = false;
    together(state.others.get(), [&] {
        check_at_rest(state);
        tensor_file file;
        if (!state.others || state.others->rank == 0) {
            std::error_code ignored; // opening the file reports it
            found = !kept || std::filesystem::status(path, ignored).type() !=
                                 std::filesystem::file_type::not_found;
            if (found) file = blaming(path_text(path), [&] { return read_tensor_file(path); });
        }
        found = state.call(collective::share, {.flag = found}).flag;
        if (!found) return;
        if (state.others) {
            std::ostringstream out;
            write_tensor_file(file, out);
            std::string bytes = std::move(out).str();
            state.others->share(bytes);
            std::istringstream in{std::move(bytes)};
            file = read_tensor_file(in);
        }
        blaming(path_text(path), [&] {
            restore_checkpoint(state, file, kept, [&](const architecture& layers) {
                restore_model(state.model.whole, file, layers);
            });
        });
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
                     [&] { detail::write_checkpoint<Model>(state, path); });
}

/// Takes the trainer and its model back to a checkpoint. If it throws, they are as they were. An
/// option that this program starts with another value of than the checkpoint's did keeps that
/// value.
template <class Model, class Loss, class Optimiser>
void load(trainer<Model, Loss, Optimiser>& target, const std::filesystem::path& path) {
    auto& state = detail::inside(target);
    detail::read_checkpoint(state, path, false, &detail::restore_model<Model>);
    state.fits = std::max(state.fits, state.progress.settled_fits);
}

struct checkpoint_options {
    std::size_t every = 1000; ///< Steps. With 0, it is saved only after each epoch.
};

/// Loads the checkpoint if there is one, and says so. If there is none, it saves one at once, which
/// shows that it can. From now on the trainer saves it every so many steps, after each epoch and
/// when it is stopped, each time after its callbacks. While the trainer lives, another run that
/// asks to keep the same file gets a `file_error`.
template <class Model, class Loss, class Optimiser>
bool keep_checkpoint(trainer<Model, Loss, Optimiser>& subject, const std::filesystem::path& path,
                     const checkpoint_options& options = {}) {
    auto& state = detail::inside(subject);
    std::shared_ptr<detail::checkpoint_claim> claim = state.checkpoint.claim;
    detail::together(state.others.get(), [&] {
        if (state.others && state.others->rank != 0) return;
        if (!claim || claim->is_lost() ||
            detail::path_from(state.checkpoint.path) != std::filesystem::absolute(path))
            claim = detail::blaming(detail::path_text(path), [&] {
                return std::make_shared<detail::checkpoint_claim>(path);
            });
    });
    const bool resumed = detail::read_checkpoint(state, path, true, &detail::restore_model<Model>);
    if (!resumed) {
        if (state.history.stages.empty()) state.history.start = state.read_settings();
        save(subject, path);
    }
    state.checkpoint = {&detail::write_kept_checkpoint<Model>,
                        detail::path_text(std::filesystem::absolute(path)), options.every,
                        std::move(claim)};
    return resumed;
}

} // namespace nnet

#include "nnet/core/restore_macros.hpp"
