// Examples from any input range, read ahead and shuffled in bounded memory.
#pragma once

#include <cstddef>
#include <ranges>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/data/example.hpp"
#include "nnet/data/example_range.hpp"
#include "nnet/data/reading_pass.hpp"
#include "nnet/data/row_store.hpp"
#include "nnet/data/source.hpp"

namespace nnet {

struct stream_options {
    /// The rows among which shuffling draws. A row is never used more than this much too early.
    std::size_t buffer = 16384;
    /// The batches that are kept ready.
    std::size_t read_ahead = 4;
    /// Above 0, the number of rows to expect. It tells the time that is left.
    std::size_t rows = 0;
};

namespace detail {

/// The arranger of a `reading_pass` that shuffles rows through a buffer.
template <class Loss, class T, class Element>
class row_shuffler {
public:
    static constexpr std::string_view name = "stream";

    using tray = row_store<T>;
    using batch_type =
        decltype(with_batch<Loss>(std::declval<const graph&>(), {}, std::declval<Element>(),
                                  std::declval<std::vector<T>&>(), copy_of{}));

    row_shuffler(std::size_t slots, pass_request request, const graph& network)
        : request_{std::move(request)}, network_{&network}, slots_{slots}, buffer_{slots} {}

    [[nodiscard]] tray make_tray() const { return tray{request_.batch}; }

    static void read(auto& examples, const auto& take) { read_in_order(examples, take); }

    void with_rows(const auto& example, const auto& use) {
        with_batch<Loss>(*network_, request_.heads_on, example, weights_, use);
    }

    void add(const batch_type& rows, auto& out) {
        for (std::size_t row = 0; row < rows.rows() && out.tray(); ++row) {
            if (request_.shuffle) {
                const std::size_t slot = buffered_ < slots_ ? buffered_++ : emit_any(out);
                buffer_.put(slot, *network_, rows, row);
            } else {
                out.tray()->put(filled_, *network_, rows, row);
                count_row(out);
            }
        }
    }

    void finish(auto& out) {
        for (; buffered_ > 0 && out.tray(); --buffered_) {
            const std::size_t slot = emit_any(out);
            buffer_.copy(slot, buffer_, buffered_ - 1);
        }
        if (filled_ > 0) hand_over(out);
    }

private:
    /// Moves a random row of the buffer to the tray, and returns its slot.
    std::size_t emit_any(auto& out) {
        const auto slot = static_cast<std::size_t>(request_.key[draws_++].bits % buffered_);
        out.tray()->copy(filled_, buffer_, slot);
        count_row(out);
        return slot;
    }

    void count_row(auto& out) {
        if (++filled_ == request_.batch) hand_over(out);
    }

    void hand_over(auto& out) {
        const std::size_t count = std::exchange(filled_, 0);
        out.hand_over(
            [&](tray& full, const batch_type& form) { return full.read(*network_, form, count); });
    }

    pass_request request_;
    const graph* network_;
    std::size_t slots_;
    row_store<T> buffer_;
    std::vector<T> weights_;
    std::size_t buffered_ = 0;
    std::size_t draws_ = 0;
    std::size_t filled_ = 0;
};

} // namespace detail

/// A range of `example`, or a function that opens such a range anew for each pass. A range that can
/// be read only once serves one pass. A thread of the stream's own reads it, in host memory.
template <class Origin>
class stream {
public:
    static constexpr bool is_data_source = true;

    /// It refers to a named range, which must outlive it, and takes a temporary one over.
    // NOLINTNEXTLINE(*-rvalue-reference-param-not-moved): it is a reference or a value
    explicit stream(Origin&& origin, const stream_options& options = {})
        : range_{std::forward<Origin>(origin)}, options_{options} {
        if (options.buffer == 0)
            detail::fail("stream: expected a buffer of at least 1 row, found 0");
    }

    template <class Loss, class Runner>
    auto open(const detail::pass_request& request, Runner& runner) const {
        using scalar = typename Runner::backend_type::scalar;
        using opener = typename detail::example_range<Origin>::opener;
        using arranger =
            detail::row_shuffler<Loss, scalar,
                                 std::ranges::range_reference_t<std::invoke_result_t<opener>>>;
        runner.check_rows_are_examples();
        return detail::reading_pass<Loss, scalar, opener, arranger>{
            range_.begin_pass(arranger::name),
            {options_.buffer, request, runner.graph()},
            options_,
            request,
            runner.graph()};
    }

private:
    detail::example_range<Origin> range_;
    stream_options options_;
};

template <class Origin>
stream(Origin&&) -> stream<Origin>;

template <class Origin>
stream(Origin&&, const stream_options&) -> stream<Origin>;

} // namespace nnet
