// The part of a `.mdl` that describes its HMMs. nnet only carries it from file to file.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "nnet/io/kaldi/arrays.hpp"
#include "nnet/io/kaldi/decoder.hpp"
#include "nnet/io/kaldi/encoder.hpp"

namespace nnet::kaldi {

struct transition_model {
    struct state {
        std::int32_t forward_class = -1; ///< -1 if it emits nothing.
        std::int32_t loop_class = -1;
        std::vector<std::pair<std::int32_t, float>> arcs = {}; ///< Targets and probabilities.

        friend bool operator==(const state&, const state&) = default;
    };

    std::vector<std::int32_t> topology_of; ///< For each phone from 0 on, and -1 for an unused one.
    std::vector<std::vector<state>> topologies;
    std::vector<std::array<std::int32_t, 4>> tuples; ///< Phone, state, forward pdf and loop pdf.
    std::vector<float> log_probabilities;

    /// Whether any state's loop has a pdf of its own.
    [[nodiscard]] bool has_two_classes() const {
        for (const auto& states : topologies)
            for (const state& one : states)
                if (one.forward_class != one.loop_class) return true;
        return false;
    }

    [[nodiscard]] std::size_t pdf_count() const {
        std::int64_t last = -1;
        for (const auto& row : tuples) last = std::max<std::int64_t>({last, row[2], row[3]});
        return static_cast<std::size_t>(last + 1);
    }

    friend bool operator==(const transition_model&, const transition_model&) = default;
};

} // namespace nnet::kaldi

namespace nnet::detail::ark {

using hmm_state = kaldi::transition_model::state;

inline std::pair<std::int32_t, float> read_arc(const decoder& in) {
    const auto target = in.number<std::int32_t>();
    return {target, in.number<float>()};
}

inline void read_binary_topology(const decoder& in, kaldi::transition_model& model) {
    read_integers(in); // the phones, which the next list implies
    model.topology_of = read_integers(in);
    const bool two_classes = in.bytes().accept("\4\xFF\xFF\xFF\xFF");
    for (std::size_t entries = in.size("a number of topologies"); entries > 0; --entries) {
        auto& states = model.topologies.emplace_back();
        for (std::size_t left = in.size("a number of states"); left > 0; --left) {
            hmm_state& state = states.emplace_back();
            state.forward_class = in.number<std::int32_t>();
            state.loop_class = two_classes ? in.number<std::int32_t>() : state.forward_class;
            for (std::size_t arcs = in.size("a number of arcs"); arcs > 0; --arcs)
                state.arcs.push_back(read_arc(in));
        }
    }
}

inline hmm_state read_text_state(const decoder& in, std::size_t number) {
    if (const std::size_t found = in.size("a state's number"); found != number)
        fail<file_error>("expected state ", number, ", found ", found);
    hmm_state state;
    if (in.accept("<PdfClass>")) {
        state.loop_class = state.forward_class = in.number<std::int32_t>();
    } else if (in.accept("<ForwardPdfClass>")) {
        state.forward_class = in.number<std::int32_t>();
        in.expect("<SelfLoopPdfClass>");
        state.loop_class = in.number<std::int32_t>();
    }
    while (in.accept("<Transition>")) state.arcs.push_back(read_arc(in));
    in.expect("</State>");
    return state;
}

inline void read_text_topology(const decoder& in, kaldi::transition_model& model) {
    while (in.accept("<TopologyEntry>")) {
        in.expect("<ForPhones>");
        while (!in.accept("</ForPhones>")) {
            const std::size_t phone = in.size("a phone");
            if (phone >= 1U << 16U) fail<file_error>("expected a phone below 65536, found ", phone);
            model.topology_of.resize(std::max(model.topology_of.size(), phone + 1), -1);
            if (std::exchange(model.topology_of[phone], to_int32(model.topologies.size())) != -1)
                fail<file_error>("phone ", phone, " has two topologies");
        }
        auto& states = model.topologies.emplace_back();
        while (in.accept("<State>")) states.push_back(read_text_state(in, states.size()));
        in.expect("</TopologyEntry>");
    }
}

/// Starts after `<TransitionModel>`.
inline kaldi::transition_model read_transitions(const decoder& in) {
    kaldi::transition_model model;
    in.expect("<Topology>");
    (in.binary() ? read_binary_topology : read_text_topology)(in, model);
    in.expect("</Topology>");
    const bool tuples = in.accept("<Tuples>");
    if (!tuples) in.expect("<Triples>");
    for (std::size_t left = in.size("a number of states"); left > 0; --left) {
        auto& row = model.tuples.emplace_back();
        for (std::size_t i = 0; i < 4; ++i)
            row[i] = i < 3 || tuples ? in.number<std::int32_t>() : row[2];
    }
    in.expect(tuples ? "</Tuples>" : "</Triples>");
    in.expect("<LogProbs>");
    model.log_probabilities = read_vector<float>(in);
    in.expect("</LogProbs>");
    in.expect("</TransitionModel>");
    return model;
}

class transition_writer {
public:
    transition_writer(const encoder& out, const kaldi::transition_model& model)
        : out_{out}, model_{&model}, two_classes_{model.has_two_classes()} {}

    void write() const {
        line("<TransitionModel>");
        line("<Topology>");
        out_.binary() ? binary_topology() : text_topology();
        line("</Topology>");
        out_.token(two_classes_ ? "<Tuples>" : "<Triples>");
        out_.size(model_->tuples.size());
        out_.layout("\n");
        for (const auto& row : model_->tuples) {
            for (const std::int32_t id : std::span{row}.first(two_classes_ ? 4 : 3))
                out_.number(id);
            out_.layout("\n");
        }
        line(two_classes_ ? "</Tuples>" : "</Triples>");
        line("<LogProbs>");
        write_vector<float>(out_, model_->log_probabilities);
        line("</LogProbs>");
        line("</TransitionModel>");
    }

private:
    void line(std::string_view token) const {
        out_.token(token);
        out_.layout("\n");
    }

    [[nodiscard]] std::vector<std::int32_t> phones(const auto& takes_topology) const {
        std::vector<std::int32_t> list;
        for (std::size_t phone = 0; phone < model_->topology_of.size(); ++phone)
            if (takes_topology(model_->topology_of[phone])) list.push_back(to_int32(phone));
        return list;
    }

    void binary_topology() const {
        write_integers(out_, phones([](std::int32_t topology) { return topology >= 0; }));
        write_integers(out_, model_->topology_of);
        if (two_classes_) out_.number(-1);
        out_.size(model_->topologies.size());
        for (const auto& states : model_->topologies) {
            out_.size(states.size());
            for (const hmm_state& state : states) {
                out_.number(state.forward_class);
                if (two_classes_) out_.number(state.loop_class);
                out_.size(state.arcs.size());
                for (const auto& [target, probability] : state.arcs) {
                    out_.number(target);
                    out_.number(probability);
                }
            }
        }
    }

    void text_topology() const {
        for (std::int32_t index = 0; const auto& states : model_->topologies) {
            line("<TopologyEntry>");
            line("<ForPhones>");
            out_.run<std::int32_t>(phones([index](std::int32_t its) { return its == index; }));
            out_.layout("\n");
            line("</ForPhones>");
            for (std::size_t number = 0; number < states.size(); ++number)
                text_state(number, states[number]);
            line("</TopologyEntry>");
            ++index;
        }
    }

    void text_state(std::size_t number, const hmm_state& state) const {
        const auto field = [this](std::string_view token, std::int32_t value) {
            out_.token(token);
            out_.number(value);
        };
        field("<State>", to_int32(number));
        if (state.forward_class != -1) {
            field(two_classes_ ? "<ForwardPdfClass>" : "<PdfClass>", state.forward_class);
            if (two_classes_) field("<SelfLoopPdfClass>", state.loop_class);
        }
        for (const auto& [target, probability] : state.arcs) {
            field("<Transition>", target);
            out_.number(probability);
        }
        line("</State>");
    }

    encoder out_;
    const kaldi::transition_model* model_;
    bool two_classes_;
};

} // namespace nnet::detail::ark
