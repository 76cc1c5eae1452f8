// The programs that make, show, edit and average nnet2 models without running them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "command_line.hpp"
#include "model_output.hpp"
#include "nnet/io/kaldi/nnet2.hpp"

namespace tools {

namespace nnet2 = nnet::kaldi::nnet2;
namespace net2 = nnet::detail::net2;

inline nnet2::description read_raw(const command_line& line, const std::string& name) {
    nnet2::description model = nnet2::read(name, line.allowed());
    if (model.transitions)
        fail(name, ": expected a raw net, found a .mdl; the nnet-am programs take those");
    return model;
}

inline nnet2::description read_mdl(const command_line& line, const std::string& name) {
    nnet2::description model = nnet2::read(name, line.allowed());
    if (!model.transitions)
        fail(name, ": expected a .mdl, found a raw net; nnet-am-init adds a transition model");
    return model;
}

/// Calls `use(numbers)` with a flag's list, if it has one, and names the flag in any complaint.
template <class Number>
void with_list(std::string_view flag, const std::string& words, const auto& use) {
    net2::within(flag, [&] {
        if (const auto numbers = net2::list_in<Number>(words); !numbers.empty()) use(numbers);
    });
}

inline void init(command_line& line) {
    model_output out{line}; // NOLINT(misc-const-correctness): parsing sets its flag
    int seed = 0;
    line.add("--srand", seed, "Fixes the random numbers");
    const auto names = line.parse("CONFIG RAW-NET-OUT", 2, 2);
    out.write(names[1],
              nnet2::initialise(names[0], {static_cast<std::uint32_t>(seed), line.allowed()}));
    line.log("Initialized raw neural net and wrote it to " + names[1]);
}

/// The flags that both copying programs have.
class common_edits {
public:
    explicit common_edits(command_line& line) {
        line.add("--truncate", kept_, "Keep only so many components; -1 keeps all");
        line.add(
            "--learning-rate-scales", factors_,
            "Factors for the rates of kinds, as in AffineComponent=0.5:BlockAffineComponent=2");
    }

    void scale_rates(nnet2::description& model) const {
        namespace ark = nnet::detail::ark;
        if (factors_.empty()) return;
        net2::within("--learning-rate-scales", [&] {
            for (const std::string_view entry : ark::parts_of(factors_, ":")) {
                const auto sides = ark::parts_of(entry, "=");
                const auto type = net2::kind_named(sides[0]);
                if (sides.size() != 2 || !type)
                    fail("expected COMPONENT=FACTOR, found ", ark::in_quotes(entry));
                const auto factor = ark::number_in<float>(sides[1]);
                for (nnet2::component& c : model.components)
                    if (c.type == *type) c.learn_rate *= factor;
            }
        });
    }

    void truncate(const command_line& line, nnet2::description& model) const {
        const bool had_priors = !model.priors.empty();
        if (kept_ >= 0)
            net2::within("--truncate",
                         [&] { nnet2::truncate(model, static_cast<std::size_t>(kept_)); });
        if (had_priors && model.priors.empty())
            line.log("Removing priors due to dimension mismatch.", "WARNING");
    }

private:
    int kept_ = -1;
    std::string factors_;
};

inline void raw_copy(command_line& line) {
    model_output out{line};   // NOLINT(misc-const-correctness): parsing sets its flag
    common_edits edits{line}; // NOLINT(misc-const-correctness): the same
    const auto names = line.parse("RAW-NET-IN RAW-NET-OUT", 2, 2);
    nnet2::description model = read_raw(line, names[0]);
    edits.truncate(line, model);
    edits.scale_rates(model);
    out.write(names[1], model);
    line.log("Copied raw neural net from " + names[0] + " to " + names[1]);
}

inline void am_copy(command_line& line) {
    using nnet2::kind;
    model_output out{line};   // NOLINT(misc-const-correctness): parsing sets its flag
    common_edits edits{line}; // NOLINT(misc-const-correctness): the same
    float rate = -1;
    float factor = 1;
    float dropout_scale = -1;
    std::string rates;
    std::string scales;
    std::string statistics;
    bool remove_dropout = false;
    bool remove_preconditioning = false;
    line.add("--learning-rate-factor", factor, "Multiplies all the rates");
    line.add("--learning-rate", rate, "Then replaces all the rates, unless it is negative");
    line.add("--learning-rates", rates, "Then a rate for each component that trains, as A:B:...");
    line.add("--scales", scales, "A factor for the parameters of each component that trains");
    line.add("--remove-dropout", remove_dropout, "Take out dropout and additive noise");
    line.add("--dropout-scale", dropout_scale, "The new scale of each dropout; -1 keeps the old");
    line.add("--remove-preconditioning", remove_preconditioning, "Make affine components plain");
    line.add("--stats-from", statistics, "A .mdl whose activation statistics replace the model's");
    line.refuse("--collapse");
    line.refuse("--match-updatableness");
    const auto names = line.parse("MODEL-IN MODEL-OUT", 2, 2);

    nnet2::description model = read_mdl(line, names[0]);
    for (nnet2::component& c : model.components) {
        if (c.trains()) c.learn_rate = rate < 0 ? c.learn_rate * factor : rate;
        if (c.type == kind::dropout && dropout_scale != -1) c.scale = dropout_scale;
    }
    with_list<float>("--learning-rates", rates,
                     [&](const auto& list) { nnet2::set_learn_rates(model, list); });
    edits.scale_rates(model);
    with_list<float>("--scales", scales,
                     [&](const auto& list) { nnet2::scale_parameters(model, list); });
    edits.truncate(line, model);
    std::erase_if(model.components, [&](const nnet2::component& c) {
        return remove_dropout && (c.type == kind::dropout || c.type == kind::additive_noise);
    });
    for (nnet2::component& c : model.components)
        if (remove_preconditioning &&
            (c.type == kind::affine_preconditioned || c.type == kind::affine_online))
            c.type = kind::affine;
    if (!statistics.empty()) {
        const nnet2::description other = read_mdl(line, statistics);
        net2::within(statistics, [&] { nnet2::copy_statistics(model, other); });
    }
    out.write(names[1], model);
    line.log("Copied neural net from " + names[0] + " to " + names[1]);
}

inline void am_info(command_line& line) {
    bool only_rates = false;
    line.add("--print-learning-rates", only_rates,
             "Print only the rates, as --learning-rates takes them");
    const auto names = line.parse("MODEL", 1, 1);
    const nnet2::description model = read_mdl(line, names[0]);
    std::string rates;
    for (const float rate : nnet2::learn_rates(model))
        rates += text(rates.empty() ? "" : ":", rate);
    print(only_rates ? rates + '\n' : nnet2::summary(model));
    line.log((only_rates ? "Printed learning-rate info for " : "Printed info about ") + names[0]);
}

inline void am_average(command_line& line) {
    model_output out{line}; // NOLINT(misc-const-correctness): parsing sets its flag
    nnet2::average_options options;
    std::string weights;
    std::string skipped;
    bool skip_last = false;
    line.add("--weights", weights, "One for each model, as A:B:...; equal if empty");
    line.add("--sum", options.sum, "Do not scale the weights to sum to 1");
    line.add("--skip-last-layer", skip_last,
             "Keep the first model from its last trainable component on");
    line.add("--skip-layers", skipped,
             "Keep these components of it, counted from 0 or back from -1");
    const auto names = line.parse("MODEL-IN... MODEL-OUT", 2, nnet::dynamic);

    std::vector<nnet2::description> models;
    for (std::size_t i = 0; i + 1 < names.size(); ++i) models.push_back(read_mdl(line, names[i]));
    const std::vector<nnet2::component>& first = models[0].components;
    with_list<double>("--weights", weights, [&](const auto& list) { options.weights = list; });
    with_list<std::ptrdiff_t>("--skip-layers", skipped, [&](const auto& list) {
        for (const std::ptrdiff_t index : list) {
            if (index < -ssize(first))
                fail("there is no component ", index, " among ", first.size());
            options.skipped.push_back(
                static_cast<std::size_t>(index < 0 ? index + ssize(first) : index));
        }
    });
    for (std::size_t i = first.size(); skip_last && i-- > 0; skip_last = !first[i].trains())
        options.skipped.push_back(i);
    out.write(names.back(), nnet2::average(models, options));
    line.log(text(options.sum ? "Summed" : "Averaged", " parameters of ", models.size(),
                  " neural nets, and wrote to ", names.back()));
}

} // namespace tools
