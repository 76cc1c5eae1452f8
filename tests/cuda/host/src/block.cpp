// Schedules a block's threads on fibers.
//
// A thread runs until it waits or returns. Lanes that a collective releases go before everything
// else, so a warp gets as far ahead of the others as the barriers allow. A thread that returns
// hands its fiber to the next, so a kernel that never waits never switches.
#include "block.hpp"

#include "call.hpp"
#include "fiber.hpp"

#include <nnet/backend/cuda/intrinsics.hpp>

#include <algorithm>
#include <numeric>
#include <random>
#include <span>
#include <sstream>
#include <vector>

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace cuda_host::detail {
namespace {

uint3 coordinates(std::size_t index, dim3 size) {
    return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
            static_cast<unsigned>(index / size.x / size.y)};
}

/// Orders ascending indices as a stack, whose last element runs first.
void arrange(std::span<std::size_t> indices, order chosen) {
    if (chosen == order::ascending) std::ranges::reverse(indices);
    if (chosen == order::shuffled) std::ranges::shuffle(indices, the<std::minstd_rand>());
}

void fill_stack(std::vector<std::size_t>& stack, std::size_t count, order chosen) {
    stack.resize(count);
    std::iota(stack.begin(), stack.end(), 0);
    arrange(stack, chosen);
}

struct device_thread {
    uint3 index{};
    fiber* carrier = nullptr; // null before it starts and after it returns
    std::source_location barrier;
    const collective* awaited = nullptr;
    unsigned mask = 0;
    void* operands = nullptr;
};

class scheduler {
public:
    void run(const launch_shape& shape, const std::function<void()>& body) {
        gridDim = shape.grid;
        blockDim = shape.block;
        body_ = &body;
        threads_.assign(volume(shape.block), {});
        for (std::size_t i = 0; i < threads_.size(); ++i)
            threads_[i].index = coordinates(i, shape.block);
        waiting_lanes_ = {};
        shared_ = std::vector<std::byte>(shape.shared_bytes); // exactly sized, for ASan to guard
        std::vector<std::size_t> blocks;
        for (fill_stack(blocks, volume(shape.grid), the<machine>().block_order); !blocks.empty();
             blocks.pop_back()) {
            blockIdx = coordinates(blocks.back(), shape.grid);
            run_block();
        }
        body_ = nullptr;
    }

    void barrier(std::source_location site) {
        device_thread& self = running();
        self.barrier = site;
        const auto here = [&](const device_thread& other) {
            return other.barrier.line() == site.line() && other.barrier.column() == site.column();
        };
        if (++at_barrier_ == threads_.size() && std::ranges::all_of(threads_, here)) release_all();
        yield(*self.carrier);
    }

    void meet(const collective& kind, unsigned mask, void* operands) {
        device_thread& self = running();
        self.awaited = &kind;
        self.mask = mask;
        self.operands = operands;
        unsigned& waiting = waiting_lanes_[current_ / warp_lanes];
        const unsigned own = 1U << (current_ % warp_lanes);
        waiting |= own;
        if ((mask & own) != 0 && (waiting & mask) == mask && release_lanes(kind, mask))
            waiting &= ~mask;
        yield(*self.carrier);
    }

    unsigned existing_lanes() const {
        const std::size_t lanes = threads_.size() - current_ / warp_lanes * warp_lanes;
        return lanes >= warp_lanes ? full_warp : (1U << lanes) - 1;
    }

    std::byte* shared_memory() { return shared_.data(); }

private:
    device_thread& running() {
        if (body_ == nullptr) throw std::logic_error{"host code called a device function"};
        return threads_[current_];
    }

    void run_block() {
        std::ranges::fill(shared_, std::byte{poison});
        returned_ = 0;
        release_all();
        yield(host_);
        if (returned_ == threads_.size()) return;
        const std::string reason = describe_deadlock();
        idle_.clear();
        fibers_.clear();
        body_ = nullptr;
        require(false, cudaErrorLaunchFailure, reason);
    }

    void release_all() {
        at_barrier_ = 0;
        fill_stack(ready_, threads_.size(), the<machine>().thread_order);
    }

    /// Completes the collective, unless a lane of the mask waits in a different one.
    bool release_lanes(const collective& kind, unsigned mask) {
        const std::size_t first = current_ / warp_lanes * warp_lanes;
        warp_operands operands{};
        for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
            const auto lane = static_cast<std::size_t>(std::countr_zero(rest));
            const device_thread& member = threads_[first + lane];
            if (member.awaited != &kind || member.mask != mask) return false;
            operands[lane] = member.operands;
        }
        kind.combine(operands);
        for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
            ready_.push_back(first + static_cast<std::size_t>(std::countr_zero(rest)));
            threads_[ready_.back()].awaited = nullptr;
        }
        arrange(std::span{ready_}.last(static_cast<std::size_t>(std::popcount(mask))),
                the<machine>().thread_order);
        return true;
    }

    /// Passes control to the next ready thread, or to the host if there is none.
    void yield(fiber& self) {
        fiber* next = &host_;
        if (!ready_.empty()) {
            current_ = ready_.back();
            ready_.pop_back();
            device_thread& thread = threads_[current_];
            if (thread.carrier == nullptr) thread.carrier = take_fiber();
            threadIdx = thread.index;
            next = thread.carrier;
        }
        if (next != &self) self.switch_to(*next);
    }

    fiber* take_fiber() {
        if (idle_.empty())
            return fibers_.emplace_back(std::make_unique<fiber>([] { the<scheduler>().carry(); }))
                .get();
        fiber* const taken = idle_.back();
        idle_.pop_back();
        return taken;
    }

    // NOLINTNEXTLINE(bugprone-exception-escape): a fiber has no caller to throw to.
    [[noreturn]] void carry() noexcept {
        for (;;) {
            (*body_)();
            ++returned_;
            idle_.push_back(std::exchange(threads_[current_].carrier, nullptr));
            yield(*idle_.back());
        }
    }

    std::string describe_deadlock() const {
        std::map<std::string, int> groups;
        for (const device_thread& thread : threads_) {
            std::ostringstream state;
            if (thread.carrier == nullptr)
                state << "returned";
            else if (thread.awaited != nullptr)
                state << "in " << thread.awaited->name << " with mask 0x" << std::hex
                      << thread.mask;
            else
                state << "in __syncthreads at " << thread.barrier.file_name() << ':'
                      << thread.barrier.line();
            ++groups[state.str()];
        }
        std::ostringstream text;
        text << "the threads of block (" << blockIdx.x << ", " << blockIdx.y << ", " << blockIdx.z
             << ") diverged";
        for (const auto& [state, count] : groups) text << "; " << count << ' ' << state;
        return text.str();
    }

    const std::function<void()>* body_ = nullptr;
    std::vector<device_thread> threads_;
    std::vector<std::size_t> ready_;
    std::size_t current_ = 0;
    std::size_t at_barrier_ = 0;
    std::size_t returned_ = 0;
    std::array<unsigned, max_block_threads / warp_lanes> waiting_lanes_{};
    std::vector<std::byte> shared_;
    fiber host_;
    std::vector<std::unique_ptr<fiber>> fibers_;
    std::vector<fiber*> idle_;
};

static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16, "shared memory relies on it");

} // namespace

void seed_orders(unsigned seed) { the<std::minstd_rand>().seed(seed); }

void run_grid(const launch_shape& shape, const std::function<void()>& body) {
    the<scheduler>().run(shape, body);
}

void meet(const collective& kind, unsigned mask, void* operands) {
    the<scheduler>().meet(kind, mask, operands);
}

unsigned existing_lanes() { return the<scheduler>().existing_lanes(); }

} // namespace cuda_host::detail

using cuda_host::detail::scheduler;
using cuda_host::detail::the;

void __syncthreads(std::source_location site) { the<scheduler>().barrier(site); }

std::byte* nnet::detail::gpu::shared_memory() { return the<scheduler>().shared_memory(); }
