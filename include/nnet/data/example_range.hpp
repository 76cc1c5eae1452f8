// The range behind a stream or sequences, and the rules for reading it more than once.
#pragma once

#include <memory>
#include <ranges>
#include <string_view>
#include <utility>

#include "nnet/core/error.hpp"

namespace nnet::detail {

struct range_use {
    std::weak_ptr<const void> reading;
    bool spent = false;
};

/// `Origin` is a range, a function that opens one, or a reference to either.
template <class Origin>
class example_range {
public:
    /// Gives the range. A pass is under way for as long as it lives.
    struct opener {
        std::shared_ptr<const example_range*> self;

        decltype(auto) operator()() const {
            if constexpr (std::ranges::range<Origin>)
                return (*self)->origin();
            else
                return (*self)->origin()();
        }
    };

    // NOLINTNEXTLINE(*-rvalue-reference-param-not-moved): it is a reference or a value
    explicit example_range(Origin&& origin) : held_{std::forward<Origin>(origin)} {}

    [[nodiscard]] Origin& origin() const { return held_.value; }

    /// It refers to this range, and a pass over either counts for both.
    [[nodiscard]] example_range<Origin&> alias() const {
        example_range<Origin&> other{origin()};
        other.shared_ = &use();
        return other;
    }

    /// `name` is the source's, for messages.
    [[nodiscard]] opener begin_pass(std::string_view name) const {
        if (!use().reading.expired())
            fail(name, ": a pass over it is under way; give a callback a source of its own");
        if constexpr (std::ranges::range<Origin> && !std::ranges::forward_range<Origin>)
            if (std::exchange(use().spent, true))
                fail(name, ": this range can be read only once; for several passes, give a "
                           "function that opens it");
        const auto token = std::make_shared<const example_range*>(this);
        use().reading = token;
        return {token};
    }

private:
    template <class>
    friend class example_range;

    [[nodiscard]] range_use& use() const { return shared_ != nullptr ? *shared_ : own_; }

    struct holder {
        Origin value; // NOLINT(*-ref-data-members)
    };

    mutable holder held_; ///< Many views change when they are read.
    mutable range_use own_;
    range_use* shared_ = nullptr;
};

} // namespace nnet::detail
