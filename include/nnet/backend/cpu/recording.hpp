// A list of calls that can be made again, in memory that is set aside beforehand.
#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <type_traits>

#include "nnet/core/attributes.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail {

class recording {
public:
    void clear() { size_ = 0; }

    /// Whether there was room for every call since `clear`.
    [[nodiscard]] bool is_whole() const { return size_ <= bytes_.size(); }

    /// Sets aside what the calls since `clear` would have needed, and clears them.
    void make_room() {
        bytes_.resize(std::max(bytes_.size(), size_));
        clear();
    }

    /// Makes the call, and keeps it if there is room.
    template <class Call>
    void add(const Call& call) {
        static_assert(std::is_trivially_destructible_v<Call> && alignof(Call) <= sizeof(header));
        constexpr std::size_t size = sizeof(header) + round_up(sizeof(Call), sizeof(header));
        Call copy = call;
        invoke<Call>(&copy);
        size_ += size;
        if (!is_whole()) return;
        std::byte* const place = &bytes_[size_ - size];
        new (place) header{&invoke<Call>, size};
        new (place + sizeof(header)) Call{call};
    }

    void replay() {
        for (std::byte *next = bytes_.data(), *const end = next + size_; next != end;) {
            const header now = *std::launder(reinterpret_cast<header*>(next));
            now.call(next + sizeof(header));
            next += now.size;
        }
    }

private:
    struct header {
        void (*call)(void*);
        std::size_t size;
    };

    /// One copy of the code serves the first call and the replays, so they give the same bits.
    template <class Call>
    [[NNET_NOINLINE]] static void invoke(void* call) {
        (*std::launder(static_cast<Call*>(call)))();
    }

    aligned_buffer<std::byte> bytes_;
    std::size_t size_ = 0;
};

} // namespace nnet::detail
