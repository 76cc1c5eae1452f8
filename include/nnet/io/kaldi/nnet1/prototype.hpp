// Makes a new nnet1 model from a prototype, which has a line for each component.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/allowance.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/initial_values.hpp"
#include "nnet/io/kaldi/nnet1/prototype_line.hpp"
#include "nnet/io/kaldi/nnet1/reader.hpp"
#include "nnet/io/kaldi/objects.hpp"
#include "nnet/io/kaldi/options.hpp"
#include "nnet/io/kaldi/random.hpp"

namespace nnet::kaldi::nnet1 {

struct initial_options {
    std::uint32_t seed = 777;
    kaldi::allow allow = {};
    std::size_t max_values = detail::ark::max_initial_values; ///< In all the model's arrays.
};

} // namespace nnet::kaldi::nnet1

// NOLINTBEGIN(misc-no-recursion): prototypes nest at most `max_depth` deep
namespace nnet::detail::net1 {

class initialiser {
public:
    explicit initialiser(const kaldi::nnet1::initial_options& options)
        : random_{options.seed}, inner_{ark::from_a_file(options.allow)},
          room_{options.max_values, "max_values"} {}

    description network(ark::source& in) {
        return in.blame([&] {
            check_depth(open_.size());
            ark::check_start(in);
            description model;
            for (std::string line; !(line = ark::next_line(in)).empty();)
                if (!line.starts_with("<NnetProto>") && !line.starts_with("</NnetProto>"))
                    add_component(model.components, line);
            if (model.components.empty()) fail("expected a prototype, found no components");
            return model;
        });
    }

private:
    void add_component(std::vector<component>& components, const std::string& line) {
        if (line.starts_with(ark::binary_mark) || line.starts_with("<Nnet>"))
            fail("expected a prototype, found a model or binary data");
        ark::source bytes{line + '\n', {}};
        const ark::decoder in{bytes};
        component c{read_marker(in)};
        check_layer_count(++components_);
        within(title(components.size(), c.type), [&] {
            const recipe given = read_options(in, c);
            if (!components.empty()) check_link(components.back(), c);
            set_structure(c, given, room_);
            check_settings(c);
            make_arrays(c, room_);
            draw_arrays(c, given, random_);
            add_from_files(c, given);
            check_component(c);
        });
        components.push_back(std::move(c));
    }

    void add_from_files(component& c, const recipe& given) {
        if (c.type == kind::linear) {
            for (const std::string& name : given.words.at("<ReadMatrix>"))
                c.arrays[0] = ark::fetcher{}.fetch<matrix<>>(ark::reference::parse(name, inner_));
        } else if (c.type == kind::rbm) {
            for (const std::string& name : given.words.at("<VisibleBiasCmvnFilename>"))
                c.arrays[1] = visible_bias(read_model(name, inner_).components.front());
        } else if (c.type == kind::parallel || c.type == kind::sentence_averaging) {
            if (c.type == kind::parallel) add_models(c, given, "<NestedNnet>");
            add_models(c, given, "<NestedNnetFilename>");
            add_prototypes(c, given, "<NestedNnetProto>");
        } else if (c.type == kind::multi_basis) {
            add_models(c, given, "<SelectorFilename>");
            add_prototypes(c, given, "<SelectorProto>");
            check_equal(1, c.nested.size(), "selector");
            add_bases(c, given);
        }
    }

    /// The shift that normalises a Bernoulli input is minus the probability that it is on.
    static matrix<> visible_bias(const component& normaliser) {
        if (normaliser.type != kind::add_shift)
            fail("expected the model of <VisibleBiasCmvnFilename> to start with <AddShift>, found ",
                 marker_of(normaliser.type));
        matrix<> bias = normaliser.arrays[0];
        for (float& value : bias.flat()) {
            const float on = std::clamp(-value, 1e-4F, 0.9999F);
            value = std::log(on) - std::log(1 - on);
        }
        return bias;
    }

    void add_bases(component& c, const recipe& given) {
        add_models(c, given, "<BasisFilenameVector>");
        const bool listed = c.nested.size() > 1;
        for (std::size_t left = listed ? 0 : c.nested[0].outputs(); left > 0; --left) {
            const std::size_t before = c.nested.size();
            add_models(c, given, "<BasisFilename>");
            add_prototypes(c, given, "<BasisProto>");
            if (c.nested.size() > before) continue;
            component identity{kind::affine, c.outputs, c.outputs};
            check_layer_count(++components_);
            make_arrays(identity, room_);
            for (std::size_t i = 0; i < c.outputs; ++i) identity.arrays[0](i, i) = 1;
            c.nested.push_back({{std::move(identity)}});
        }
    }

    void add_models(component& c, const recipe& given, std::string_view option) {
        for (const std::string& name : given.words.at(option))
            count(c.nested.emplace_back(read_model(name, inner_)));
    }

    /// A prototype may name one file any number of times.
    void count(const description& model) {
        for (const component& c : model.components) {
            check_layer_count(++components_);
            room_.take({1, c.integers.size() + c.counts.size()});
            for (const matrix<>& array : c.arrays) room_.take(array.shape());
            for (const description& inner : c.nested) count(inner);
        }
    }

    void add_prototypes(component& c, const recipe& given, std::string_view option) {
        for (const std::string& name : given.words.at(option)) {
            ark::source in{ark::input_location(name, inner_)};
            if (std::ranges::count(open_, name) > 0) fail(name, " includes itself");
            open_.push_back(name);
            c.nested.push_back(network(in));
            open_.pop_back();
        }
    }

    ark::c_random random_;
    ark::origin inner_;
    ark::allowance room_;
    std::size_t components_ = 0;
    std::vector<std::string> open_; ///< The nested prototypes that are being read.
};

} // namespace nnet::detail::net1
// NOLINTEND(misc-no-recursion)

namespace nnet::kaldi::nnet1 {

/// Draws the same numbers as Kaldi's `nnet-initialize` does on Linux. `name` is a path, `-` or
/// `command |`; the paths inside a prototype start from the working folder. Throws `file_error`.
[[nodiscard]] inline description initialise(std::string_view name,
                                            const initial_options& options = {}) {
    namespace ark = detail::ark;
    ark::source in{ark::input_location(name, ark::from_caller(options.allow))};
    return detail::net1::initialiser{options}.network(in);
}

[[nodiscard]] inline description initialise(std::istream& prototype,
                                            const initial_options& options = {}) {
    detail::ark::source in = detail::ark::whole_stream(prototype);
    return detail::net1::initialiser{options}.network(in);
}

} // namespace nnet::kaldi::nnet1
