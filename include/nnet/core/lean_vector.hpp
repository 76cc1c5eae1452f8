// The part of `std::vector` that the library's own tables need.
//
// A small program has some forty kinds of them. Each `std::vector` brings about sixty functions to
// compile, and this brings about eight.
#pragma once

#include <cstddef>
#include <initializer_list>

#include "nnet/core/attributes.hpp"

namespace nnet::detail {

/// Its spare room holds default-constructed elements, so `T` needs that constructor.
template <class T>
class lean_vector {
public:
    using value_type = T;

    constexpr lean_vector() = default;

    // NOLINTBEGIN(*-owning-memory): it is the owner
    [[NNET_NOINLINE]] constexpr explicit lean_vector(std::size_t count)
        : first_{count == 0 ? nullptr : new T[count]()}, size_{count}, room_{count} {}

    [[NNET_NOINLINE]] constexpr ~lean_vector() { delete[] first_; }
    // NOLINTEND(*-owning-memory)

    constexpr lean_vector(std::size_t count, const T& value) : lean_vector(count) {
        for (std::size_t i = 0; i < size_; ++i) first_[i] = value;
    }

    [[NNET_NOINLINE]] constexpr lean_vector(const T* first, const T* last)
        : lean_vector(static_cast<std::size_t>(last - first)) {
        for (std::size_t i = 0; i < size_; ++i) first_[i] = first[i];
    }

    constexpr lean_vector(std::initializer_list<T> all) : lean_vector(all.begin(), all.end()) {}
    constexpr lean_vector(const lean_vector& other) : lean_vector(other.begin(), other.end()) {}
    constexpr lean_vector(lean_vector&& other) noexcept { swap(other); }

    /// Like `clear`, it keeps the room that there is, since a training step must not allocate.
    // NOLINTNEXTLINE(*-unhandled-self-assignment,cert-oop54-cpp): each element gets itself
    constexpr lean_vector& operator=(const lean_vector& other) {
        resize(other.size_);
        for (std::size_t i = 0; i < size_; ++i) first_[i] = other.first_[i];
        return *this;
    }

    constexpr lean_vector& operator=(lean_vector&& other) noexcept {
        lean_vector taken(static_cast<lean_vector&&>(other));
        swap(taken);
        return *this;
    }

    // clang-format off
    [[nodiscard]] constexpr std::size_t size() const { return size_; }
    [[nodiscard]] constexpr bool empty() const       { return size_ == 0; }

    [[nodiscard]] constexpr T* data()                { return first_; }
    [[nodiscard]] constexpr const T* data() const    { return first_; }
    [[nodiscard]] constexpr T* begin()               { return first_; }
    [[nodiscard]] constexpr const T* begin() const   { return first_; }
    [[nodiscard]] constexpr T* end()                 { return first_ + size_; }
    [[nodiscard]] constexpr const T* end() const     { return first_ + size_; }
    [[nodiscard]] constexpr T& back()                { return first_[size_ - 1]; }
    [[nodiscard]] constexpr const T& back() const    { return first_[size_ - 1]; }

    constexpr T& operator[](std::size_t index)             { return first_[index]; }
    constexpr const T& operator[](std::size_t index) const { return first_[index]; }
    // clang-format on

    constexpr T& emplace_back() {
        if (size_ == room_) move_to(2 * size_ + 2);
        return first_[size_++];
    }

    constexpr void push_back(T value) { emplace_back() = static_cast<T&&>(value); }

    constexpr void pop_back() { first_[--size_] = T{}; }
    constexpr void clear() { resize(0); }

    [[NNET_NOINLINE]] constexpr void resize(std::size_t count) {
        if (count > room_) move_to(count);
        while (size_ > count) pop_back();
        size_ = count;
    }

    friend constexpr bool operator==(const lean_vector& a, const lean_vector& b) {
        for (std::size_t i = 0; i < a.size_ && i < b.size_; ++i)
            if (a.first_[i] != b.first_[i]) return false;
        return a.size_ == b.size_;
    }

private:
    constexpr void swap(lean_vector& other) noexcept {
        T* const first = first_;
        const std::size_t size = size_;
        const std::size_t room = room_;
        first_ = other.first_, size_ = other.size_, room_ = other.room_;
        other.first_ = first, other.size_ = size, other.room_ = room;
    }

    [[NNET_NOINLINE]] constexpr void move_to(std::size_t room) {
        lean_vector larger(room);
        larger.size_ = size_;
        for (std::size_t i = 0; i < size_; ++i) larger.first_[i] = static_cast<T&&>(first_[i]);
        swap(larger);
    }

    T* first_ = nullptr;
    std::size_t size_ = 0;
    std::size_t room_ = 0;
};

} // namespace nnet::detail
