// Makes a net from a config: a line for each component, with its name and `key=value` words.
#pragma once

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/io/kaldi/allowance.hpp"
#include "nnet/io/kaldi/nnet2/checks.hpp"
#include "nnet/io/kaldi/nnet2/schema.hpp"
#include "nnet/io/kaldi/objects.hpp"
#include "nnet/io/kaldi/random.hpp"

namespace nnet::kaldi::nnet2 {

struct initial_options {
    std::uint32_t seed = 0;
    kaldi::allow allow = {};
    std::size_t max_values = detail::ark::max_initial_values; ///< In all the model's arrays.
};

} // namespace nnet::kaldi::nnet2

namespace nnet::detail::net2 {

/// Numbers joined by ":".
template <class Number>
std::vector<Number> list_in(std::string_view words) {
    std::vector<Number> values;
    if (!ark::trimmed(words).empty())
        for (const std::string_view word : ark::parts_of(words, ":"))
            values.push_back(ark::number_in<Number>(word));
    return values;
}

template <class Value>
void parse_value([[maybe_unused]] std::string_view word, [[maybe_unused]] Value& to) {
    if constexpr (std::same_as<Value, bool>) {
        if (word.empty() || std::string_view{"tTfF"}.find(word[0]) == std::string_view::npos)
            fail("expected true or false, found ", ark::in_quotes(word));
        to = word[0] == 't' || word[0] == 'T';
    } else if constexpr (std::same_as<Value, std::size_t>) {
        const auto value = ark::number_in<std::int32_t>(word);
        if (value < 0) fail("expected 0 or more, found ", value);
        to = static_cast<std::size_t>(value);
    } else if constexpr (std::same_as<Value, float>) {
        to = ark::number_in<float>(word);
    } else if constexpr (std::same_as<Value, std::vector<std::int32_t>>) {
        to = list_in<std::int32_t>(word);
    } else if constexpr (std::same_as<Value, std::string_view>) {
        to = word;
    }
}

/// The words after a component's name. Each must be taken, and only once.
class config_words {
public:
    explicit config_words(std::span<const std::string_view> words) {
        for (const std::string_view word : words) {
            const std::size_t equals = word.find('=');
            if (equals == std::string_view::npos)
                fail("expected KEY=VALUE, found ", ark::in_quotes(word),
                     word.starts_with('#') ? "; a comment needs a line of its own" : "");
            if (!left_.emplace(word.substr(0, equals), word.substr(equals + 1)).second)
                fail("found ", ark::in_quotes(word.substr(0, equals)), " twice");
        }
    }

    /// Returns whether the key is there.
    bool take(std::string_view key, auto& value) {
        known_ += text(' ', key);
        const auto found = left_.extract(key);
        if (found) within(key, [&] { parse_value(found.mapped(), value); });
        return !found.empty();
    }

    template <class Value>
    Value need(std::string_view key) {
        Value value{};
        if (!take(key, value)) fail("expected ", key, "=VALUE, found none");
        return value;
    }

    /// `keys` are as in a `form`.
    void take_fields(component& c, std::string_view keys) {
        for (const std::string_view entry : words_of(keys)) {
            const std::string_view key = entry.substr(0, entry.find_first_of("?="));
            with_field(c, key, [&]<class Value>(Value& value) {
                if (key == entry)
                    value = this->need<Value>(key);
                else if (!this->take(key, value) && !entry.ends_with('?'))
                    parse_value(entry.substr(key.size() + 1), value);
            });
        }
    }

    void finish() const {
        if (!left_.empty())
            fail("expected one of the keys", known_, ", found ",
                 ark::in_quotes(left_.begin()->first));
    }

private:
    std::map<std::string_view, std::string_view> left_;
    std::string known_;
};

class initialiser {
public:
    explicit initialiser(const kaldi::nnet2::initial_options& options)
        : random_{options.seed}, inner_{ark::from_a_file(options.allow)},
          room_{options.max_values, "max_values"} {}

    description network(ark::source& in) {
        return in.blame([&] {
            ark::check_start(in);
            description model;
            for (std::string line; !(line = ark::next_line(in)).empty();)
                if (!line.starts_with('#')) add(model.components, line);
            if (model.components.empty()) fail("expected a config, found no components");
            return model;
        });
    }

private:
    void add(std::vector<component>& components, std::string_view line) {
        const std::vector<std::string_view> all = words_of(line);
        const auto type = kind_named(all[0]);
        if (!type)
            fail("expected the name of a component, found ", ark::in_quotes(all[0]),
                 line.find('<') < 3 ? "; this is a model or an nnet1 prototype, not a config" : "");
        check_layer_count(components.size() + 1);
        component c{*type};
        within(title(components.size(), c.type), [&] {
            config_words words{std::span{all}.subspan(1)};
            words.take_fields(c, form_of(c.type).keys);
            c.trains() ? fill_trainable(c, words) : fill_fixed(c, words);
            words.finish();
            complete(c);
            check_component(c);
            check_link(components, c);
        });
        components.push_back(std::move(c));
    }

    /// A config may name one file any number of times.
    template <class Value>
    [[nodiscard]] Value fetch(std::string_view name) {
        auto values = ark::fetcher{}.fetch<Value>(ark::reference::parse(name, inner_));
        room_.take({1, values.size()});
        return values;
    }

    /// Its last column is the bias.
    void read_affine(component& c, std::string_view name) {
        const auto both = fetch<matrix<>>(name);
        if (both.columns() < 2)
            fail(name, ": expected weights and a column of biases, found ", both.shape());
        c.weights = matrix<>{both.view().slice_columns(0, both.columns() - 1)};
        for (std::size_t row = 0; row < both.rows(); ++row) c.bias.push_back(both.row(row).back());
    }

    void fill_fixed(component& c, config_words& words) {
        const auto file = [&](std::string_view key) { return words.need<std::string_view>(key); };
        if (c.type == kind::fixed_linear) c.weights = fetch<matrix<>>(file("matrix"));
        if (c.type == kind::fixed_affine) read_affine(c, file("matrix"));
        if (c.type == kind::fixed_scale) c.bias = fetch<std::vector<float>>(file("scales"));
        if (c.type == kind::fixed_bias) c.bias = fetch<std::vector<float>>(file("bias"));
        if ((c.type == kind::pnorm || c.type == kind::maxout) && c.inputs == 0)
            c.inputs = 10 * c.outputs;
        if (c.splices() && !words.take("context", c.integers)) {
            const auto left = words.need<std::size_t>("left-context");
            c.integers = every_offset(left, words.need<std::size_t>("right-context"));
        }
        if (c.type != kind::permute) return;
        room_.take({1, c.inputs});
        for (const std::size_t column :
             random_order(c.inputs, random_key{}[static_cast<std::uint64_t>(random_.next())]))
            c.integers.push_back(static_cast<std::int32_t>(column));
    }

    void fill_trainable(component& c, config_words& words) {
        words.take_fields(c, "learning-rate?");
        const bool blocks = c.type == kind::block_affine || c.type == kind::block_preconditioned;
        if (std::string_view name; !blocks && words.take("matrix", name)) {
            words.take_fields(c, "input-dim? output-dim?");
            return read_affine(c, name);
        }
        words.take_fields(c, "input-dim output-dim");
        float deviation =
            1 / std::sqrt(static_cast<float>(at_least_one(c.inputs, "an input size")));
        float bias_deviation = 1;
        words.take("param-stddev", deviation);
        words.take("bias-stddev", bias_deviation);
        if (deviation < 0 || bias_deviation < 0)
            fail("expected deviations of 0 or more, found ", deviation, " and ", bias_deviation);
        at_least_one(c.outputs, "an output size");
        const shape size = c.type == kind::convolutional
                               ? shape{quotient(c.outputs, patches_of(c), "the output"),
                                       quotient(c.inputs, c.stride, "the input") * c.size}
                               : shape{c.outputs, quotient(c.inputs, c.blocks, "the input")};
        room_.take({size.rows, size.columns + 1});
        c.weights = matrix<>(size.rows, size.columns);
        c.bias.resize(size.rows);
        random_.fill_gaussian(c.weights, deviation);
        random_.fill_gaussian(matrix_view{c.bias}, bias_deviation);
    }

    ark::c_random random_;
    ark::origin inner_;
    ark::allowance room_;
};

} // namespace nnet::detail::net2

namespace nnet::kaldi::nnet2 {

/// A raw net, with the parameters that Kaldi's `nnet-init` draws on Linux. `name` is a path, `-` or
/// `command |`; the paths inside a config start from the working folder. Throws `file_error`.
[[nodiscard]] inline description initialise(std::string_view name,
                                            const initial_options& options = {}) {
    namespace ark = detail::ark;
    ark::source in{ark::input_location(name, ark::from_caller(options.allow))};
    return detail::net2::initialiser{options}.network(in);
}

[[nodiscard]] inline description initialise(std::istream& config,
                                            const initial_options& options = {}) {
    detail::ark::source in = detail::ark::whole_stream(config);
    return detail::net2::initialiser{options}.network(in);
}

} // namespace nnet::kaldi::nnet2
