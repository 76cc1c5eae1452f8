// The inlined form of a causal splice. It finds where each frame lies, in the block or in the ring
// of earlier frames, and a product reads it there.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "nnet/backend/cpu/fixed_product.hpp"
#include "nnet/backend/cpu/fixed_rows.hpp"
#include "nnet/core/attributes.hpp"
#include "nnet/core/pack.hpp"
#include "nnet/expr/frames.hpp"

namespace nnet::detail::inline NNET_ISA {

/// The left side of a product, as a table with the place of each tap of each frame.
template <std::size_t Taps, std::size_t Width>
struct tapped_rows {
    static constexpr std::size_t width = Width;
    static constexpr std::size_t taps = Taps;

    const float* const* places;

    [[nodiscard]] NNET_ALWAYS_INLINE const float* row(std::size_t index, std::size_t tap) const {
        return places[index * Taps + tap];
    }
};

/// For a splice that no product follows.
template <std::size_t Taps, std::size_t Width>
struct splice_kernel {
    tapped_rows<Taps, Width> x;
    fixed_rows<Taps * Width> y;

    template <std::size_t Rows>
    NNET_ALWAYS_INLINE void run(std::size_t frames) const {
        for (std::size_t frame = 0; frame < frames; ++frame)
            for (std::size_t tap = 0; tap < Taps; ++tap)
                std::copy_n(x.row(frame, tap), Width, y.row(frame) + tap * Width);
    }
};

/// A block of at most `MostFrames` frames on its way through a splice.
template <class Splice, std::size_t Width, std::size_t MostFrames>
class spliced_block {
    static constexpr std::size_t taps = Splice::sizes.size() - 1;
    static constexpr int depth = static_cast<int>(Splice::sizes[0]) - 1;

public:
    /// `state` is one stream's.
    // NOLINTNEXTLINE(*-member-init): it sets the places that are read
    NNET_ALWAYS_INLINE spliced_block(fixed_rows<Width> x, std::size_t frames, float* state)
        : x_{x}, frames_{static_cast<int>(frames)}, state_{state} {
        unroll<taps>([&](auto tap) NNET_ALWAYS_INLINE {
            constexpr frame_shift shift = Splice::shift(Splice::sizes, tap());
            const shifted_frames<float> earlier{
                {}, {nullptr, 1, frames_}, {x.first, frames, Width, x.stride}, ring(), shift};
            std::size_t frame = 0;
            for (; std::cmp_less(frame, std::min(frames_, -shift.offset)); ++frame) {
                const float* const place = earlier.source({static_cast<int>(frame), frames_, 0});
                places_[frame * taps + tap] = place == nullptr ? zero_row<Width>.data() : place;
            }
            for (; frame < frames; ++frame)
                places_[frame * taps + tap] =
                    x.row(frame - static_cast<std::size_t>(-shift.offset));
        });
    }

    [[nodiscard]] NNET_ALWAYS_INLINE tapped_rows<taps, Width> rows() const {
        return {places_.data()};
    }

    /// Once the rows have been read, puts the block's last frames into the ring.
    NNET_ALWAYS_INLINE void remember() const {
        if constexpr (depth > 0) {
            const frame_ring<float> past = ring();
            const int before = past.count(0);
            for (int frame = std::max(frames_ - depth, 0); frame < frames_; ++frame)
                x_.write(static_cast<std::size_t>(frame), past.slot(0, before + frame));
            past.rows(0, past.rows.columns() - 1) =
                static_cast<float>(past.count_after(0, frames_));
        }
    }

private:
    [[nodiscard]] NNET_ALWAYS_INLINE frame_ring<float> ring() const {
        if constexpr (depth == 0)
            return {};
        else
            return {{state_, 1, depth * Width + 1}, depth, static_cast<int>(Width)};
    }

    fixed_rows<Width> x_;
    int frames_;
    float* state_;
    std::array<const float*, MostFrames * taps> places_;
};

} // namespace nnet::detail::inline NNET_ISA
