// The MPI calls that nnet makes, on a communicator of its own.
#pragma once

// clang-format off
#if !__has_include(<mpi.h>)
#error "nnet needs MPI for several processes: compile with mpicxx. Debian: libopenmpi-dev, Homebrew: open-mpi, conda-forge: openmpi"
#endif
// clang-format on

// Open MPI's C++ bindings are long withdrawn from the standard, and would need another library.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "nnet/core/error.hpp"

namespace nnet::detail {

template <class T>
MPI_Datatype mpi_type() {
    static_assert(sizeof(std::size_t) == sizeof(std::uint64_t));
    if constexpr (std::is_floating_point_v<T>)
        return sizeof(T) == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE;
    else
        return MPI_UINT64_T;
}

/// MPI counts in `int`, so nothing is sent in larger pieces.
inline constexpr std::size_t most_per_message = std::size_t{1} << 30U;

/// If MPI fails, as when a process has died, it ends the job.
class communicator {
public:
    explicit communicator(MPI_Comm parent) {
        int started = 0;
        int threads = 0;
        MPI_Initialized(&started);
        if (started == 0) fail("mpi: MPI has not been started; make an nnet::mpi::session first");
        MPI_Query_thread(&threads);
        if (threads < MPI_THREAD_SERIALIZED)
            fail("mpi: MPI must be started with MPI_THREAD_SERIALIZED or more");
        MPI_Comm_dup(parent, &handle_);
        MPI_Comm_set_errhandler(handle_, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_rank(handle_, &rank_);
        MPI_Comm_size(handle_, &size_);
    }

    communicator(const communicator&) = delete;
    communicator& operator=(const communicator&) = delete;

    ~communicator() {
        int ended = 0;
        MPI_Finalized(&ended);
        if (ended == 0) MPI_Comm_free(&handle_);
    }

    [[nodiscard]] MPI_Comm handle() const { return handle_; }
    [[nodiscard]] std::size_t rank() const { return static_cast<std::size_t>(rank_); }
    [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(size_); }

    /// `all` has a place for each process.
    template <class Plain>
    void gather(const Plain& own, std::span<Plain> all) const {
        MPI_Allgather(&own, sizeof(Plain), MPI_BYTE, all.data(), sizeof(Plain), MPI_BYTE, handle_);
    }

    template <class T>
    void reduce(std::span<T> values, MPI_Op operation) const {
        MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), mpi_type<T>(),
                      operation, handle_);
    }

    /// For a string or a vector.
    template <class Values>
    void broadcast(Values& values, std::size_t from = 0) const {
        std::uint64_t count = values.size();
        MPI_Bcast(&count, 1, MPI_UINT64_T, static_cast<int>(from), handle_);
        values.resize(count);
        for (auto left = std::as_writable_bytes(std::span{values}); !left.empty();) {
            const std::size_t piece = std::min(left.size(), most_per_message);
            MPI_Bcast(left.data(), static_cast<int>(piece), MPI_BYTE, static_cast<int>(from),
                      handle_);
            left = left.subspan(piece);
        }
    }

private:
    MPI_Comm handle_ = MPI_COMM_NULL;
    int rank_ = 0;
    int size_ = 1;
};

} // namespace nnet::detail
