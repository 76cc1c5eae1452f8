// The order of the parts of a component in a file, stated once for the reader and the writer.
//
// <Nnet>
// marker, outputs, inputs, the body, <!EndOfComponent>      for each component
// </Nnet>
#pragma once

#include <cstddef>

#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/schema.hpp"

// NOLINTBEGIN(misc-no-recursion): descriptions nest at most `max_depth` deep
namespace nnet::detail::net1 {

inline constexpr std::size_t lstm_arrays = 7;

/// `file` reads each part into the component, or writes it from there. `fields(c, first, last)`
/// and `arrays(c, first, last)` count as `fields_of` and `forms_of` do, and default to all.
template <class File, class Component>
void walk_body(File& file, Component& c) {
    switch (c.type) {
    case kind::affine:
    case kind::linear:
    case kind::parametric_relu:
    case kind::lstm:
    case kind::recurrent:
        file.fields(c);
        file.new_line();
        return file.arrays(c);
    case kind::blstm:
        file.fields(c);
        file.new_line();
        file.arrays(c, 0, lstm_arrays);
        file.new_line();
        return file.arrays(c, lstm_arrays);
    case kind::block_softmax:
    case kind::splice:
    case kind::copy: return file.integers(c.integers);
    case kind::convolutional:
        file.fields(c, 0, 3);
        file.new_line();
        file.fields(c, 3);
        file.new_line();
        for (const std::size_t array : {0U, 1U}) {
            file.token(array == 0 ? "<Filters>" : "<Bias>");
            file.new_line();
            file.arrays(c, array, array + 1);
        }
        return;
    case kind::frame_pooling:
        file.fields(c);
        file.token("<FrameOffset>");
        file.integers(c.integers);
        file.token("<FrameWeight>");
        return file.arrays(c);
    case kind::rbm:
        file.unit_type(c.settings.gaussian_visible);
        file.unit_type(c.settings.gaussian_hidden);
        return file.arrays(c);
    case kind::kl_hmm: return file.counts(c.counts);
    case kind::sentence_averaging: return file.nested(c);
    case kind::parallel:
        file.numbered(c, 0, "<NestedNnetCount>", "<NestedNnet>");
        return file.token("</ParallelComponent>");
    case kind::multi_basis:
        file.fields(c);
        file.new_line();
        file.new_line();
        file.token("<Selector>");
        file.new_line();
        file.nested(c);
        file.new_line();
        return file.numbered(c, 1, "<NumBasis>", "<Basis>");
    default: file.fields(c); return file.arrays(c);
    }
}

} // namespace nnet::detail::net1
// NOLINTEND(misc-no-recursion)
