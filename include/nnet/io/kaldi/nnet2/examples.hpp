// nnet2's training examples, or "egs", as the values of tables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "nnet/core/context.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/io/kaldi/values.hpp"

namespace nnet::kaldi::nnet2 {

/// One labelled frame, or several in a row, with the frames around them.
struct example {
    matrix<> frames;
    std::size_t left_context = 0;    ///< The row of the first labelled frame.
    posteriors labels = {};          ///< A row for each labelled frame.
    std::vector<float> speaker = {}; ///< It follows each frame at the network's input.
};

} // namespace nnet::kaldi::nnet2

namespace nnet::detail::net2 {

inline void check_rows(const kaldi::nnet2::example& one) {
    if (one.left_context + one.labels.rows() > one.frames.rows())
        fail("expected at least ", one.left_context + one.labels.rows(),
             " frames for a left context of ", one.left_context, " and ", one.labels.rows(),
             " labelled, found ", one.frames.rows());
}

inline void check_reach(const kaldi::nnet2::example& one, context reach) {
    check_rows(one);
    const std::size_t right = one.frames.rows() - one.left_context - one.labels.rows();
    if (one.left_context < reach.left || right < reach.right)
        fail("the network needs ", reach.left, " frames on the left and ", reach.right,
             " on the right, but the example has ", one.left_context, " and ", right);
}

} // namespace nnet::detail::net2

namespace nnet::kaldi::nnet2 {

/// The input of a `windowed` network: a row for each labelled frame. Throws if the example has too
/// little context.
inline matrix<> windows_of(const example& one, context reach) {
    detail::net2::check_reach(one, reach);
    matrix<> rows(one.labels.rows(), reach.frames() * (one.frames.columns() + one.speaker.size()));
    for (std::size_t t = 0; t < rows.rows(); ++t)
        detail::put_frames(one.frames, one.speaker, one.left_context + t, reach.left,
                           reach.frames(), rows.row(t).data());
    return rows;
}

} // namespace nnet::kaldi::nnet2

namespace nnet::detail::ark {

/// Binary frames are compressed, as in Kaldi.
template <>
struct codec<kaldi::nnet2::example> {
    using view = const kaldi::nnet2::example&;

    static kaldi::nnet2::example read(const decoder& in) {
        if (!in.accept("<NnetExample>"))
            reject_value(in, "<NnetExample>, the start of an nnet2 example");
        kaldi::nnet2::example one{.frames = {}, .labels = read_labels(in)};
        in.expect("<InputFrames>");
        one.frames = read_matrix<float>(in);
        in.expect("<LeftContext>");
        one.left_context = in.size("a number of frames");
        in.expect("<SpkInfo>");
        one.speaker = read_vector<float>(in);
        in.expect("</NnetExample>");
        net2::check_rows(one);
        return one;
    }

    static void write(const encoder& out, view one) {
        net2::check_rows(one);
        out.token("<NnetExample>");
        write_labels(out, one.labels);
        out.token("<InputFrames>");
        write_matrix(out, one.frames.view(), kaldi::compression::automatic);
        out.token("<LeftContext>");
        out.size(one.left_context);
        out.token("<SpkInfo>");
        write_vector<float>(out, one.speaker);
        out.token("</NnetExample>");
    }

private:
    static kaldi::posteriors read_labels(const decoder& in) {
        kaldi::posteriors labels;
        if (in.accept("<Lab1>")) {
            for (const std::int32_t id : read_integers(in)) labels.add_row({{id, 1}});
            return labels;
        }
        const bool old = in.accept("<Labels>");
        if (!old && !in.accept("<Lab2>")) in.reject("<Lab1>, <Lab2> or <Labels>");
        for (std::size_t frames = old ? 1 : in.size("a number of frames"); frames > 0; --frames)
            labels.add_row(read_pairs(in));
        return labels;
    }

    static void write_labels(const encoder& out, sparse_view<float> labels) {
        std::vector<std::int32_t> ids;
        for (std::size_t t = 0; t < labels.rows(); ++t)
            if (const auto row = labels.row(t); row.size() == 1 && row[0].value == 1)
                ids.push_back(row[0].id);
        out.token(ids.size() == labels.rows() ? "<Lab1>" : "<Lab2>");
        if (ids.size() == labels.rows()) return write_integers(out, ids);
        out.size(labels.rows());
        for (std::size_t t = 0; t < labels.rows(); ++t) {
            out.size(labels.row(t).size());
            write_pairs(out, labels.row(t));
        }
    }
};

} // namespace nnet::detail::ark
