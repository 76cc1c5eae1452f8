// What training asks of the other processes that train the same model. `mpi.hpp` provides it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/function_ref.hpp"
#include "nnet/exec/gradient_consumer.hpp"
#include "nnet/graph/controls.hpp"
#include "nnet/graph/tensor_set.hpp"

namespace nnet::detail {

enum class collective : std::uint8_t { start, step, score, share, end };

/// What each process has, or all of them together.
struct step_header {
    std::size_t rows = 0;
    std::size_t first_row = 0;  ///< The rows of the processes before this one.
    std::size_t steps = 0;      ///< Together, the most of any.
    bool flag = false;          ///< Together, whether any has set it.
    std::uint64_t settings = 0; ///< A hash of what must be the same in all.
    std::size_t streams = 0;    ///< Of a step on sequences.
};

/// Every process makes the same calls in the same order, and each exchange starts with `call`.
template <class Backend>
class process_group : public gradient_listener {
public:
    std::size_t rank = 0;
    std::size_t size = 1;
    /// Above 0, the processes take so many steps alone, and then average their models.
    std::size_t average_every = 0;

    std::size_t depth = 0; ///< Of the calls of `together`, which callbacks nest.

    /// Throws if another process has given up, or is not doing the same.
    virtual step_header call(collective what, step_header own) = 0;
    /// Within a handler: tells the others of the exception, so that none waits for this process.
    virtual void give_up() noexcept = 0;

    virtual void sum(std::span<loss_sums> values) = 0;
    virtual void take_most(std::span<std::size_t> values) = 0;
    /// Gives every process the bytes of the first.
    virtual void share(std::string& bytes) = 0;

    /// Gives every process each one's own list.
    virtual void exchange_own(std::span<std::vector<typename Backend::scalar>> by_rank) = 0;

    /// Starts to sum tensors over the processes, each as soon as it is `ready`. Given controls, it
    /// may leave out the layers that do not train.
    virtual void begin_sum(tensor_storage<Backend>& tensors, const controls* set) = 0;
    virtual void finish_sum() = 0;
};

/// Runs work that either ends on all the processes, or throws on all of them.
template <class Backend>
void together(process_group<Backend>* others, function_ref<void()> work) {
    if (others != nullptr) ++others->depth;
    try {
        work();
        if (others != nullptr) others->call(collective::end, {});
    } catch (...) {
        if (others != nullptr) {
            others->give_up();
            --others->depth;
        }
        throw;
    }
    if (others != nullptr) --others->depth;
}

} // namespace nnet::detail
