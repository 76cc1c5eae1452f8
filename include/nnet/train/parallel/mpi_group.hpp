// The processes of an MPI communicator, as a process group that trains one model.
#pragma once

#include <algorithm>
#include <cstddef>

#include <exception>
#include <iostream>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/train/parallel/background_sums.hpp"
#include "nnet/train/parallel/buckets.hpp"
#include "nnet/train/parallel/communicator.hpp"
#include "nnet/train/parallel/process_group.hpp"

namespace nnet {
namespace mpi {

/// Another process has thrown. The message gives its rank and its own message. A `non_finite_error`
/// stays one on all of them.
class peer_error : public error {
public:
    using error::error;
};

} // namespace mpi

namespace detail {

template <class Backend>
class mpi_group final : public process_group<Backend> {
public:
    communicator group;

    mpi_group(MPI_Comm parent, const Backend& backend, std::size_t bucket_values)
        : group{parent}, sums_{group, backend}, answers_(group.size()),
          bucket_values_{bucket_values} {
        this->rank = group.rank();
        this->size = group.size();
    }

    step_header call(collective what, step_header own) override {
        const answer mine{own, what, this->depth};
        if (const auto [fault, non_finite] = exchange(mine, {}); !fault.empty()) {
            if (non_finite) throw_known<non_finite_error>(fault);
            throw_known<mpi::peer_error>(fault);
        }
        step_header all;
        for (std::size_t rank = 0; const answer& one : answers_) {
            if (one.what != what || one.depth != mine.depth)
                throw_known<argument_error>(
                    "mpi: the ranks have made different calls on the trainer");
            if (one.has.settings != own.settings)
                throw_known<argument_error>(
                    "mpi: the ranks differ in the learning rate, the optimiser's options, "
                    "clip_norm, or which layers and heads train");
            if (rank++ == this->rank) all.first_row = all.rows;
            all.rows += one.has.rows;
            all.streams += one.has.streams;
            all.steps = std::max(all.steps, one.has.steps);
            all.flag = all.flag || one.has.flag;
        }
        in_step_ = what == collective::step && all.rows > 0 && !all.flag;
        return all;
    }

    void give_up() noexcept override {
        if (std::current_exception() == known_) return;
        known_ = std::current_exception();
        const char* message = "an exception of an unknown type";
        bool non_finite = false;
        try {
            throw;
        } catch (const std::exception& fault) {
            message = fault.what();
            non_finite = dynamic_cast<const non_finite_error*>(&fault) != nullptr;
        } catch (...) { // NOLINT(bugprone-empty-catch): it has no message
        }
        // Halfway through a step or a sum, the others are not listening.
        if (in_step_ || summing_ != nullptr) {
            std::cerr << text("rank ", this->rank, ": ", message, '\n');
            MPI_Abort(group.handle(), 1);
        }
        exchange({.failed = true, .non_finite = non_finite}, message);
    }

    void sum(std::span<loss_sums> values) override {
        for (loss_sums& each : values) group.reduce<double>(each, MPI_SUM);
    }

    void take_most(std::span<std::size_t> values) override { group.reduce(values, MPI_MAX); }
    void share(std::string& bytes) override { group.broadcast(bytes); }

    void exchange_own(std::span<std::vector<typename Backend::scalar>> by_rank) override {
        for (std::size_t rank = 0; rank < by_rank.size(); ++rank)
            group.broadcast(by_rank[rank], rank);
    }

    void begin_sum(tensor_storage<Backend>& tensors, const controls* set) override {
        summing_ = &tensors;
        buckets_.plan(*tensors.graph, set, bucket_values_);
    }

    void ready(const tensor_slot& slot) override {
        buckets_.mark_ready(slot);
        start_ready();
    }

    void finish_sum() override {
        buckets_.mark_all_ready();
        start_ready();
        sums_.finish();
        summing_ = nullptr;
        in_step_ = false;
    }

private:
    struct answer {
        step_header has = {};
        collective what = collective::end;
        std::size_t depth = 0;
        bool failed = false;
        bool non_finite = false;
    };

    /// Returns the complaint of the first process that has failed, if any, and whether it is of a
    /// number that is not finite.
    std::pair<std::string, bool> exchange(const answer& own, std::string message) {
        group.gather<answer>(own, answers_);
        for (std::size_t rank = 0; rank < answers_.size(); ++rank) {
            if (!answers_[rank].failed) continue;
            group.broadcast(message, rank);
            return {text("rank ", rank, ": ", message), answers_[rank].non_finite};
        }
        return {};
    }

    /// Throws what all the processes know of already.
    template <class Error>
    [[noreturn]] void throw_known(const std::string& message) {
        known_ = std::make_exception_ptr(Error{message});
        std::rethrow_exception(known_);
    }

    void start_ready() {
        while (const auto piece = buckets_.take())
            sums_.start({summing_->buffer.data() + piece->first, piece->count});
    }

    background_sums<Backend> sums_;
    std::vector<answer> answers_;
    std::exception_ptr known_;
    buckets buckets_;
    std::size_t bucket_values_;
    tensor_storage<Backend>* summing_ = nullptr;
    bool in_step_ = false;
};

} // namespace detail
} // namespace nnet
