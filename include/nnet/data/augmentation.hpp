// A source of images that flips, shifts and normalises those of another.
#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "nnet/backend/backend.hpp"
#include "nnet/core/buffer.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/core/random.hpp"
#include "nnet/data/pictures.hpp"
#include "nnet/data/source.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/loss/targets.hpp"

namespace nnet {

/// Only passes that take gradients flip and crop. All normalise.
struct augmentation {
    bool flip = false; ///< Left and right, in half of the images.
    /// Each image is a random crop, of its own size, from itself with so many zeros on each side.
    std::size_t crop_padding = 0;
    normalisation normalise = {}; ///< It comes last, and so changes those zeros too.
};

namespace detail {

/// Where each pixel of one image comes from.
struct image_move {
    image_size size;
    std::size_t down = 0; ///< These wrap around.
    std::size_t across = 0;
    bool flips = false;

    /// `change(value, channel)` gives each value from the old one, or from `outside`.
    template <class T>
    void copy(const T* from, std::span<T> to, T outside, const auto& change) const {
        const std::size_t channels = to.size() / size.pixels();
        T* next = to.data();
        for (std::size_t y = down; y != down + size.height; ++y) {
            for (std::size_t place = 0; place < size.width; ++place) {
                const std::size_t x = across + (flips ? size.width - 1 - place : place);
                const bool inside = y < size.height && x < size.width;
                for (std::size_t channel = 0; channel < channels; ++channel)
                    *next++ =
                        change(inside ? from[(y * size.width + x) * channels + channel] : outside,
                               channel);
            }
        }
    }
};

/// The moves of a batch are hashes of the epoch's key and the batch's number.
template <class Inner, class Runner>
class augmented_pass {
    static_assert(!cuts_sequences<Inner>, "nnet: sequences cannot be augmented");

    using scalar = typename Runner::backend_type::scalar;

public:
    augmented_pass(const auto& open, const augmentation& options, const pass_request& request,
                   const graph& network)
        : inner_{open()}, flip_{request.trains && options.flip},
          padding_{request.trains ? options.crop_padding : 0}, key_{request.key[dynamic - 1]},
          next_{request.skip}, normalised_{"augmented", options.normalise, network.width(0)},
          rooms_(request.hands, std::vector<aligned_buffer<std::byte>>(network.heads.size() + 2)) {
        if (!network.input_image.is_image()) fail("augmented: the network's input is no image");
        if (options.crop_padding > max_pixels)
            fail("augmented: expected a crop_padding of at most ", max_pixels, ", found ",
                 options.crop_padding);
    }

    [[nodiscard]] std::optional<std::size_t> rows() const { return inner_.rows(); }
    [[nodiscard]] std::size_t buffer() const { return inner_.buffer(); }
    auto digest(Runner& runner) { return inner_.digest(runner); }

    auto next(Runner& runner, std::size_t hand) {
        auto batch = inner_.next(runner, hand);
        if (batch.rows() == 0) return batch;
        const graph& network = runner.graph();
        const request now{&runner, &rooms_[hand], key_[next_++]};
        batch.input.reals = moved(now, 0, 0, batch.input.reals, scalar{0}, normalised_);
        if (!flip_ && padding_ == 0) return batch;
        for_each_index<decltype(batch.heads)::count>([&](auto head) {
            const image_size image = network.heads[head].image;
            if (!batch.on[head] || image.pixels() == 1) return;
            if (image != network.input_image)
                fail("augmented: the targets of head ", head(), " are images of ", image,
                     ", which cannot be flipped or cropped with inputs of ", network.input_image);
            move_targets(now, head, at<head>(batch.heads).targets);
        });
        return batch;
    }

private:
    struct request {
        Runner* runner;
        std::vector<aligned_buffer<std::byte>>* rooms; ///< The last takes copies from a device.
        random_key key;
    };

    template <class T>
    static matrix_view<T> room_for(aligned_buffer<std::byte>& room, shape size) {
        room.resize(std::max(room.size(), size.size() * sizeof(T)));
        return {reinterpret_cast<T*>(room.data()), size.rows, size.columns};
    }

    template <class T>
    matrix_view<const T> moved(const request& now, std::size_t array, std::size_t site,
                               matrix_view<const T> from, T outside, const auto& change) const {
        if constexpr (kernels_type<typename Runner::backend_type>::is_device) {
            if (now.runner->kernels(site).in_device_memory(from.data())) {
                const auto copy = room_for<T>(now.rooms->back(), from.shape());
                now.runner->kernels(site).download(copy, from);
                from = copy;
            }
        }
        const auto to = room_for<T>((*now.rooms)[array], from.shape());
        for (std::size_t row = 0; row < to.rows(); ++row) {
            const random_key key = now.key[row];
            const auto shift = [&](std::size_t axis) {
                return static_cast<std::size_t>(key[axis].bits % (2 * padding_ + 1)) - padding_;
            };
            const image_move move{now.runner->graph().input_image, shift(0), shift(1),
                                  flip_ && key[2].uniform() < 0.5F};
            move.copy(&from(row, 0), to.row(row), outside, change);
        }
        return to;
    }

    /// Targets that are images move with their inputs. Pixels from outside have no label, or 0.
    template <class Targets>
    void move_targets(const request& now, std::size_t head,
                      [[maybe_unused]] Targets& targets) const {
        [[maybe_unused]] const std::size_t site = now.runner->graph().site_of_head(head);
        [[maybe_unused]] const auto unchanged = [](auto value, std::size_t /*channel*/) {
            return value;
        };
        if constexpr (is_label_blocks<Targets>) {
            using label = typename decltype(targets.labels)::value_type;
            if (std::is_unsigned_v<label> && padding_ > 0)
                fail("augmented: a crop leaves pixels without a label, so the labels must be "
                     "signed");
            targets.labels =
                moved(now, head + 1, site, targets.labels, static_cast<label>(no_label), unchanged);
        } else if constexpr (std::same_as<Targets, matrix_view<const scalar>>) {
            targets = moved(now, head + 1, site, targets, scalar{0}, unchanged);
        }
    }

    Inner inner_;
    bool flip_;
    std::size_t padding_;
    random_key key_;
    std::atomic<std::size_t> next_;
    normaliser normalised_;
    std::vector<std::vector<aligned_buffer<std::byte>>> rooms_; ///< For each hand.
};

} // namespace detail

/// A `dataset` or a `stream`, with its images changed afresh in each epoch. It refers to a named
/// source, which must outlive it, and takes a temporary one over.
template <class Source>
class augmented {
public:
    static constexpr bool is_data_source = true;

    // NOLINTNEXTLINE(*-rvalue-reference-param-not-moved): it is a reference or a value
    augmented(Source&& source, augmentation options)
        : source_(std::forward<Source>(source)), options_{std::move(options)} {}

    template <class Loss, class Runner>
    auto open(const detail::pass_request& request, Runner& runner) const {
        const auto inner = [&] { return source_.template open<Loss>(request, runner); };
        return detail::augmented_pass<decltype(inner()), Runner>{inner, options_, request,
                                                                 runner.graph()};
    }

private:
    Source source_; // NOLINT(*-ref-data-members)
    augmentation options_;
};

template <data_source Source>
augmented(Source&&, augmentation) -> augmented<Source>;

} // namespace nnet
