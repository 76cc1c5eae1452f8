// Works out the wiring of a list of parts: at compile time as far as the widths are known, and
// again when a model is built.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "nnet/core/extent.hpp"
#include "nnet/core/lean_vector.hpp"
#include "nnet/graph/wiring.hpp"
#include "nnet/network/combinators.hpp"
#include "nnet/network/part_rules.hpp"

namespace nnet::detail {

inline constexpr std::size_t max_fork_depth = 256;

class shape_inference {
public:
    constexpr explicit shape_inference(std::span<const widths::entry> given) : given_{given} {}

    constexpr ~shape_inference() = default; // nvcc would not make the implicit one constexpr

    constexpr wiring wire(std::span<const part_rule> rules) && {
        if (const layer_sizes sides = rules[0].sizes; !sides.empty())
            check_size(result_.input_image = {resolve(sides[0]), resolve(sides[1])});
        result_.input_width = resolve(rules[0].expects);
        if (result_.input_width == 0) refuse(cause::width);
        for (std::size_t i = 1; i < rules.size() && good(); ++i) add(rules[i]);
        if (!forks_.empty() || !shares_.empty()) refuse(cause::nesting);
        if (good()) end_head(0);
        if (good()) finish();
        return std::move(result_);
    }

private:
    using cause = wiring_fault::cause;

    struct fork {
        part_kind kind;
        std::size_t source;
        std::size_t first_end; ///< In `ends_`.
        std::size_t cut = 0;   ///< The columns that slices have taken.
        std::size_t names_before = 0;
        std::size_t layers_before_branch = 0;
    };

    struct named_value {
        value_name name;
        std::size_t value;
    };

    /// The `place`th layer with parameters in a `shared`.
    struct share {
        std::size_t id;
        std::size_t place = 0;
        std::size_t owner = 0;
    };

    [[nodiscard]] constexpr bool good() const { return result_.fault.what == cause::none; }

    constexpr void refuse(cause what, std::size_t expected = 0, std::size_t given = 0) {
        if (good()) result_.fault = {what, result_.layers.size(), expected, given};
    }

    constexpr void expect(std::size_t expected, std::size_t given) {
        if (expected != dynamic && given != dynamic && expected != given)
            refuse(cause::width, expected, given);
    }

    constexpr void refuse_image(cause what, image_size expected, image_size given) {
        if (good()) result_.fault = {what, result_.layers.size(), 0, 0, expected, given};
    }

    constexpr void expect(image_size expected, image_size given) {
        const auto differ = [](std::size_t a, std::size_t b) {
            return a != b && a != dynamic && b != dynamic;
        };
        if (differ(expected.height, given.height) || differ(expected.width, given.width))
            refuse_image(cause::images, expected, given);
    }

    constexpr void check_size(image_size image) {
        if (image.height == 0 || image.width == 0 ||
            (image.is_known() && image.width > max_pixels / image.height))
            refuse_image(cause::size, {}, image);
    }

    static constexpr bool is_one_row(image_size image) {
        return image.height <= 1 && image.width <= 1;
    }

    static constexpr std::size_t plus(std::size_t a, std::size_t b) {
        return a == dynamic || b == dynamic ? dynamic : a + b;
    }

    constexpr std::size_t resolve(std::size_t width) {
        return width != dynamic || next_ == given_.size() ? width : given_[next_++].front();
    }

    [[nodiscard]] constexpr bool within(part_kind kind) const {
        return !forks_.empty() && forks_.back().kind == kind;
    }

    constexpr void add(const part_rule& rule) {
        const bool reads = rule.kind <= part_kind::split;
        if (reads && after_split_) return refuse(cause::after_split);
        if (forks_.size() > max_fork_depth) return refuse(cause::depth);
        switch (rule.kind) {
        case part_kind::layer: return add_layer(rule);
        case part_kind::input:
            if (!rule.sizes.empty())
                expect(image_size{rule.sizes[0], rule.sizes[1]}, result_.image(current_));
            return expect(rule.expects, result_.width(current_));
        case part_kind::remember: return names_.push_back({rule.name, current_});
        case part_kind::recall: return go_back_to(rule.name);
        case part_kind::fork:
        case part_kind::split:
            return forks_.push_back(
                {rule.kind, current_, ends_.size(), 0, names_.size(), result_.layers.size()});
        case part_kind::branch_end: return end_branch();
        case part_kind::split_end: after_split_ = true; return close(part_kind::split);
        case part_kind::share: return shares_.push_back({rule.share_id});
        case part_kind::share_end:
            return shares_.empty() ? refuse(cause::nesting) : shares_.pop_back();
        }
    }

    constexpr void go_back_to(const value_name& name) {
        for (std::size_t i = names_.size(); i-- > 0;) {
            if (names_[i].name != name) continue;
            current_ = names_[i].value;
            return;
        }
        refuse(cause::unknown_name);
    }

    /// A head's output is that of its last layer, unless it ends in a split.
    constexpr void end_head(std::size_t layers_before) {
        if (!std::exchange(after_split_, false)) {
            if (current_ == layers_before || current_ != result_.layers.size())
                return refuse(cause::empty_head);
            result_.outputs.push_back(current_);
            result_.layers.back().ends_head = true;
        }
        for (wired_layer& layer : std::span{result_.layers}.subspan(layers_before))
            if (layer.end_head == 0) layer.end_head = result_.outputs.size();
    }

    constexpr void end_branch() {
        if (forks_.empty()) return refuse(cause::nesting);
        if (within(part_kind::split)) {
            end_head(std::exchange(forks_.back().layers_before_branch, result_.layers.size()));
            while (names_.size() > forks_.back().names_before) names_.pop_back();
        } else if (after_split_) {
            refuse(cause::after_split);
        }
        ends_.push_back(std::exchange(current_, forks_.back().source));
    }

    [[nodiscard]] constexpr bool can_close(part_kind kind) const {
        return within(kind) && ends_.size() > forks_.back().first_end &&
               current_ == forks_.back().source;
    }

    constexpr void close(part_kind kind) {
        if (!can_close(kind)) return refuse(cause::nesting);
        ends_.resize(forks_.back().first_end);
        forks_.pop_back();
    }

    constexpr void add_layer(const part_rule& rule) {
        wired_layer layer{.traits = rule.traits,
                          .source = current_,
                          .owner = owner_of(rule),
                          .first_head = result_.outputs.size()};
        if (rule.traits.joins())
            join(layer);
        else
            measure(layer, rule);
        if (rule.traits.slices && !rule.sizes.empty()) pick(layer);
        if (layer.widths.output == 0) refuse(cause::width);
        if (rule.traits.slices && rule.sizes.empty()) cut(layer);
        if (rule.traits.looks_up && result_.origin(current_).first != 0) refuse(cause::tokens);
        layer.over_pixels = rule.traits.takes_pixels && layer.input_image.is_known() &&
                            !is_one_row(layer.input_image);
        if ((rule.traits.looks_up || layer.over_time() || rule.traits.scores_labels) &&
            layer.input_image.is_known() &&
            (rule.traits.looks_up ? layer.input_image.is_image() : !is_one_row(layer.input_image)))
            refuse_image(cause::pixels, {}, layer.input_image);
        result_.sources.end_layer();
        result_.sizes.end_layer();
        result_.layers.push_back(layer);
        current_ = result_.layers.size();
    }

    constexpr void measure(wired_layer& layer, const part_rule& rule) {
        const std::size_t input = result_.width(current_);
        result_.sources.add(current_);
        if (rule.takes_list() && next_ < given_.size())
            for (const std::size_t size : given_[next_++]) result_.sizes.add(size);
        else
            for (const std::size_t size : rule.sizes) result_.sizes.add(resolve(size));
        const layer_sizes sizes = result_.sizes[result_.layers.size()];
        const bool known = std::ranges::count(sizes, dynamic) == 0;
        if (!rule.traits.slices && !rule.over_image && !rule.attends &&
            std::ranges::count(sizes, std::size_t{0}) > 0)
            refuse(cause::width);
        expect(rule.demands && known ? (*rule.demands)(sizes) : rule.expects, input);
        layer.widths = {input, rule.gives ? resolve(*rule.gives) : input};
        if (rule.derives)
            layer.widths.output =
                known && input != dynamic ? (*rule.derives)(input, sizes) : dynamic;
        layer.input_image = layer.output_image = result_.image(current_);
        if (rule.over_image && good() && layer.widths.output != 0)
            reshape(layer, (*rule.over_image)(layer.input_image, layer.widths, sizes));
        if (rule.attends && known)
            attend(layer, (*rule.attends)(sizes));
        else if (rule.attends)
            layer.widths.output = dynamic;
    }

    /// With a memory or a mask, attention gives the width of the first branch of its concat.
    constexpr void attend(wired_layer& layer, const attention_demands& wanted) {
        if (wanted.heads == 0) return refuse(cause::width);
        if (const std::size_t count =
                1 + (wanted.has_memory ? 1U : 0U) + (wanted.has_mask ? 1U : 0U);
            count > 1) {
            if (current_ == 0 || result_.layers[current_ - 1].traits.join != join_kind::concat)
                return refuse(cause::branches, count);
            const layer_sizes branches = result_.sources[current_ - 1];
            const std::size_t last = result_.width(branches.back());
            if (branches.size() != count || (wanted.has_mask && last != 1 && last != dynamic))
                return refuse(cause::branches, count);
            layer.widths.output = result_.width(branches[0]);
        }
        if (wanted.heads % wanted.key_value_heads != 0)
            refuse(cause::groups, wanted.key_value_heads, wanted.heads);
        if (const std::size_t width = layer.widths.output;
            wanted.divides_width && width != dynamic && width % wanted.heads != 0)
            refuse(cause::heads, wanted.heads, width);
    }

    constexpr void reshape(wired_layer& layer, const image_output& output) {
        layer.output_image = output.made.image;
        layer.widths.output = output.made.width;
        if (output.what != image_output::fault::none)
            result_.fault = {.what = cause::image, .layer = result_.layers.size(), .image = output};
        else if (layer.output_image.is_image())
            check_size(layer.output_image);
    }

    /// A sum or a product repeats a value of one row over the pixels of the others.
    constexpr void join_images(wired_layer& layer, image_size next, bool is_first) {
        image_size& all = layer.output_image;
        const join_kind kind = layer.traits.join;
        const bool repeats = kind == join_kind::sum || kind == join_kind::product;
        const bool may_differ =
            is_one_row(all) ? is_one_row(next) || repeats : is_one_row(next) && repeats;
        const bool is_open = !all.is_known() || !next.is_known();
        if (!is_first && !may_differ && !is_open) expect(all, next);
        if (is_one_row(all) ? next.is_image() : is_open)
            all = is_open ? image_size{dynamic, dynamic} : next;
        layer.input_image = all;
    }

    constexpr void cut(wired_layer& layer) {
        if (!within(part_kind::fork) || current_ != forks_.back().source)
            return refuse(cause::nesting);
        layer.column =
            std::exchange(forks_.back().cut, plus(forks_.back().cut, layer.widths.output));
    }

    constexpr void pick(wired_layer& layer) {
        const layer_sizes sizes = result_.sizes[result_.layers.size()];
        layer.column = sizes[0];
        layer.widths.output = sizes[1];
        if (const std::size_t end = plus(sizes[0], sizes[1]);
            end != dynamic && end > layer.widths.input)
            refuse(cause::columns, end, layer.widths.input);
    }

    constexpr void join(wired_layer& layer) {
        if (!can_close(part_kind::fork)) return refuse(cause::nesting);
        if (forks_.back().cut != 0) expect(forks_.back().cut, result_.width(current_));
        const bool side_by_side = layer.traits.join == join_kind::concat;
        std::size_t width = side_by_side ? 0 : dynamic;
        for (const std::size_t end : std::span{ends_}.subspan(forks_.back().first_end)) {
            join_images(layer, result_.image(end), result_.sources[result_.layers.size()].empty());
            result_.sources.add(layer.source = end);
            if (!side_by_side) expect(width, result_.width(end));
            width = side_by_side ? plus(width, result_.width(end))
                                 : std::min(width, result_.width(end));
        }
        layer.widths = {width, width};
        close(part_kind::fork);
    }

    /// A layer inside several `shared` counts in all of them, and the first known owner wins.
    constexpr std::size_t owner_of(const part_rule& rule) {
        std::size_t owner = result_.layers.size();
        if (!rule.has_parameters) return owner;
        for (const share& open : shares_)
            for (const share& known : owners_)
                if (known.id == open.id && known.place == open.place)
                    owner = std::min(owner, known.owner);
        for (share& open : shares_) owners_.push_back({open.id, open.place++, owner});
        return owner;
    }

    constexpr void finish() {
        lean_vector<wired_layer>& layers = result_.layers;
        std::vector<std::size_t> readers(layers.size() + 1, 0);
        for (std::size_t i = 0; i < layers.size(); ++i)
            for (const std::size_t value : result_.sources[i]) ++readers[value];
        for (std::size_t i = 0; i < layers.size(); ++i) {
            layers[i].forks = readers[layers[i].source] > 1;
            layers[i].follows = layers[i].source == i && !layers[i].forks;
        }
    }

    std::span<const widths::entry> given_;
    std::size_t next_ = 0;
    wiring result_;
    std::size_t current_ = 0;
    bool after_split_ = false;
    lean_vector<fork> forks_;
    std::vector<std::size_t> ends_; ///< The last value of each finished branch of an open fork.
    lean_vector<named_value> names_;
    lean_vector<share> shares_;
    lean_vector<share> owners_;
};

/// The first rule is the network's `input`. Widths beyond those `given` stay `dynamic`.
constexpr wiring wire(std::span<const part_rule> rules, std::span<const widths::entry> given) {
    return shape_inference{given}.wire(rules);
}

} // namespace nnet::detail
