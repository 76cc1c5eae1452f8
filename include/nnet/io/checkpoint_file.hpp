// Adds a trainer's state to its model's file, and reads it back.
//
// metadata "nnet.training"    JSON: the counters, the position in the epoch and the review
// "training.state.N"          the optimiser's Nth tensor of state, in the order of `flat()`
// "training.state.further"    its other state, such as natural gradient's estimates
// "training.best", and "training.best.state.*"    the same as of the best validation loss
// "training.statistics.H"     head H's sums, those of its ended stretches, and the stretches
// "training.magnitudes"       the sum of the absolute weights of each head, if any was negative
// "training.carried.R"        the states of rank R's streams, within an epoch of chunks
//
// The fields of `for_each_optional_field` and "history" may be missing.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/model_file.hpp"
#include "nnet/io/seal.hpp"
#include "nnet/io/stored_tensor.hpp"
#include "nnet/io/tensor_file.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/train/history.hpp"
#include "nnet/train/replay.hpp"
#include "nnet/train/snapshot.hpp"
#include "nnet/train/training_progress.hpp"

namespace nnet::detail {

/// Calls `visit(name, field)` for each field, so that writing and reading cannot disagree.
void for_each_field(auto& all, const auto& visit) {
    visit("steps", all.steps);
    visit("epochs", all.epochs);
    visit("rows_in_stretch", all.rows_in_stretch);
    visit("epoch_steps_done", all.position.batches);
    visit("epoch_rows_done", all.position.rows);
    visit("epoch_step_rows", all.position.step_rows);
    visit("epoch_rows", all.position.source_rows);
    visit("epoch_buffer", all.position.buffer);
    visit("epoch_processes", all.position.processes);
    visit("epoch_shuffled", all.position.shuffled);
    visit("reviewed", all.review.begun);
    visit("best_loss", all.review.best_loss);
    visit("best_epoch", all.review.best_epoch);
    visit("rate_factor", all.review.rate_factor);
    visit("halving", all.review.halving);
    visit("paused", all.review.paused);
    visit("settled_fits", all.settled_fits);
}

void for_each_optional_field(auto& all, const auto& visit) {
    visit("draws", all.draws);
    visit("epoch_reductions", all.position.reductions);
    visit("epoch_inputs", all.position.data.inputs);
    visit("epoch_targets", all.position.data.targets);
    visit("epoch_heads", all.position.data.heads);
    visit("epoch_chunk", all.position.chunk);
}

template <std::unsigned_integral Count>
void read_field(const json_view& from, Count& to) {
    if constexpr (sizeof(Count) == sizeof(std::uint64_t))
        to = from.bits();
    else
        to = from.count();
}
inline void read_field(const json_view& from, bool& to) { to = from.boolean(); }
inline void read_field(const json_view& from, double& to) { to = from.real(); }

template <class T>
void add_values(tensor_file& file, const std::string& name, const std::vector<T>& values) {
    if (!values.empty())
        file.tensors[training_prefix + name] = encode_tensor<T, T>(values, {values.size()});
}

/// Empty if the file lacks them.
template <class T>
std::vector<T> values_in(const tensor_file& file, const std::string& name) {
    std::vector<T> values;
    if (const auto found = file.tensors.find(training_prefix + name); found != file.tensors.end())
        blaming(found->first, [&] { decode_tensor(found->second, values); });
    if (!std::ranges::all_of(values, [](T value) { return is_finite(value); }))
        fail<file_error>(training_prefix, name, ": a value is not finite");
    return values;
}

template <class T>
json add_state(tensor_file& file, const std::string& prefix, const learned<T>& copy) {
    for (std::size_t index = 0; const std::vector<T>& values : copy.state)
        add_values(file, text(prefix, "state.", index++), values);
    add_values(file, prefix + "state.further", copy.further);
    return copy.layer_steps;
}

template <class T>
void read_state(const tensor_file& file, const std::string& prefix, const json_view& steps,
                const graph& network, std::size_t state_count, learned<T>& copy) {
    const auto check = [](const auto& what, std::size_t expected, std::size_t found) {
        if (found != expected)
            fail<file_error>(what, ": expected ", expected, " values, found ", found);
    };
    check(training_prefix + prefix, network.parameter_count, copy.parameters.size());
    for (std::size_t index = 0; std::vector<T> & values : copy.state) {
        const std::string name = text(prefix, "state.", index++);
        values = values_in<T>(file, name);
        if (index <= state_count || !values.empty())
            check(training_prefix + name, network.parameter_count, values.size());
    }
    copy.further = values_in<T>(file, prefix + "state.further");
    check(steps.place(), network.layers.size(), steps.array().size());
    for (const json& count : steps.array())
        copy.layer_steps.push_back(json_view{count, steps.place()}.count());
}

struct statistics_codec {
    static std::vector<double> encode(const loss_statistics& given) {
        std::vector<double> values{given.classifies_ ? 1.0 : 0.0};
        for (const loss_statistics::sums& each : {given.sums_, given.ended_})
            for (const double sum : {each.weight, each.loss, each.entropy, each.correct})
                values.push_back(sum);
        for (const double loss : given.stretches_) values.push_back(loss);
        return values;
    }

    static loss_statistics decode(std::span<const double> values, const double* magnitude) {
        if (values.size() < 9)
            fail<file_error>("the statistics of a head are missing or cut short");
        loss_statistics made{{values[1], values[2], values[3], values[4]}, values[0] != 0};
        if (magnitude != nullptr) made.sums_.magnitude = *magnitude;
        made.ended_ = {values[5], values[6], values[7], values[8]};
        made.stretches_.assign(values.begin() + 9, values.end());
        return made;
    }
};

/// Settings are written as they differ from those at the start.
inline json history_json(const history& past, const named_settings& now) {
    const auto changes = [&](named_settings all) {
        std::erase_if(all, [&](const auto& entry) {
            const auto found = past.start.find(entry.first);
            return found != past.start.end() && found->second == entry.second;
        });
        return all;
    };
    json stages = json::array();
    for (const run_stage& stage : past.stages)
        stages.push_back({{"first_step", stage.first_step},
                          {"fit", stage.is_fit},
                          {"open", stage.open},
                          {"entry", changes(stage.entry)},
                          {"exit", changes(stage.exit)}});
    return {{"start", past.start}, {"now", changes(now)}, {"stages", stages}};
}

inline named_settings settings_in(const json_view& changes, named_settings base) {
    for (const auto& entry : changes.object()) base[entry.first] = changes[entry.first].real();
    return base;
}

inline history history_in(const json_view& fields) {
    history past;
    past.start = settings_in(fields["start"], {});
    const json_view stages = fields["stages"];
    if (stages.array().size() * past.start.size() > std::size_t{1} << 22U)
        fail<file_error>(stages.place(), ": found ", stages.array().size(), ", which are too many");
    for (const json& each : stages.array()) {
        const json_view stage{each, stages.place()};
        past.stages.push_back({stage["first_step"].count(), stage["fit"].boolean(),
                               stage["open"].boolean(), settings_in(stage["entry"], past.start),
                               settings_in(stage["exit"], past.start)});
    }
    return past;
}

/// `model_file()` gives the model's file, unsealed.
template <class Backend>
tensor_file to_checkpoint(training<Backend>& state, function_ref<tensor_file()> model_file) {
    const auto now = capture(state);
    state.mark_position();
    if (state.in_call) state.end_call();
    tensor_file file = model_file();
    json fields{{"layer_steps", add_state(file, "", now)},
                {"state_count", state.memory.state.size()},
                {"heads_on", state.model.set->heads_on}};
    const auto write = [&](const char* name, const auto& value) { fields[name] = value; };
    for_each_field(state.progress, write);
    for_each_optional_field(state.progress, write);
    fields["history"] = history_json(state.history, state.history.to_save(state.read_settings()));
    state.optimiser->visit_settings([&](const setting_name& name, double& value) {
        fields["optimiser"][name.whole()] = value;
        return false;
    });
    if (state.progress.review.begun) {
        add_values(file, "best", state.best.parameters);
        fields["best_layer_steps"] = add_state(file, "best.", state.best);
    }
    for (std::size_t head = 0; const loss_statistics& each : state.statistics)
        add_values(file, text("statistics.", head++), statistics_codec::encode(each));
    std::vector<double> magnitudes;
    bool any_negative = false;
    for (const loss_statistics& each : state.statistics) {
        magnitudes.push_back(each.totals().magnitude);
        any_negative = any_negative || each.totals().magnitude != each.weight();
    }
    if (any_negative) add_values(file, "magnitudes", magnitudes);
    if (state.progress.position.chunk > 0)
        for (std::size_t rank = 0; rank < state.carried.size(); ++rank)
            add_values(file, text("carried.", rank), state.carried[rank]);
    file.metadata[training_key] = fields.dump();
    seal(file);
    return file;
}

/// Follows the loading of a checkpoint's own settings, and brings back those of the program's that
/// are new. `given` are those that it had before.
void resume_history(auto& state, history past, const named_settings& saved,
                    const named_settings& given, bool is_fresh, bool same_program) {
    const named_settings now = replay::begin(past, is_fresh ? given : state.history.start, saved,
                                             same_program && is_fresh);
    // A trainer that has trained goes back, and its program will not come to its calls again.
    if (!is_fresh) past.resume_as_it_is();
    state.history = std::move(past);
    state.write_settings(now);
}

/// Every check comes before the first change. With `same_program`, the program is expected to make
/// the calls that it made before. `restore_model` loads the model's part of the file.
template <class Backend>
void restore_checkpoint(training<Backend>& state, const tensor_file& file, bool same_program,
                        function_ref<void(const architecture&)> restore_model) {
    using scalar = typename Backend::scalar;
    const graph& network = *state.memory.graph;
    const architecture found = architecture_in(file);
    if (!file.metadata.contains(training_key))
        fail<file_error>("holds a model but no training state; load it into the model instead");
    check_fit(file, found, network);
    const json parsed = parse_json(file.metadata.at(training_key), "the training state");
    const json_view fields{parsed, "the training state"};
    const auto stored_option = [&fields](const setting_name& name, double& value) {
        value = fields["optimiser"][name.whole()].real();
        return true;
    };
    const std::size_t state_count = state.optimiser->state_count_with(stored_option);
    if (const std::size_t count = fields["state_count"].count(); count != state_count)
        fail<file_error>("its optimiser kept ", count,
                         " tensors of state, but the trainer's keeps ", state_count);

    progress_copy<Backend> copy{};
    copy.statistics.resize(state.statistics.size());
    for_each_field(copy.progress,
                   [&](const char* name, auto& value) { read_field(fields[name], value); });
    copy.progress.draws = 1;
    for_each_optional_field(copy.progress, [&](const char* name, auto& value) {
        if (parsed.contains(name)) read_field(fields[name], value);
    });
    const bool has_history = parsed.contains("history");
    history past = has_history ? history_in(fields["history"]) : history{};
    const named_settings saved =
        has_history ? settings_in(fields["history"]["now"], past.start) : named_settings{};
    copy.now.parameters = flat_parameters<scalar>(file, network);
    read_state(file, "", fields["layer_steps"], network, state_count, copy.now);
    if (const std::size_t size = state.memory.further ? state.memory.further->size() : 0;
        size != copy.now.further.size())
        fail<file_error>("its optimiser kept ", copy.now.further.size(),
                         " values of estimates, but the trainer's keeps ", size,
                         "; are the optimiser and its ranks the same?");
    if (copy.progress.review.begun) {
        copy.best.parameters = values_in<scalar>(file, "best");
        read_state(file, "best.", fields["best_layer_steps"], network, 0, copy.best);
    }
    const auto magnitudes = values_in<double>(file, "magnitudes");
    for (std::size_t head = 0; head < copy.statistics.size(); ++head)
        copy.statistics[head] =
            statistics_codec::decode(values_in<double>(file, text("statistics.", head)),
                                     head < magnitudes.size() ? &magnitudes[head] : nullptr);
    while (file.tensors.contains(text(training_prefix, "carried.", copy.carried.size())))
        copy.carried.push_back(values_in<scalar>(file, text("carried.", copy.carried.size())));
    const json_view heads = fields["heads_on"];
    if (heads.array().size() != network.heads.size())
        fail<file_error>(heads.place(), ": expected ", network.heads.size(), " values");

    const named_settings given = state.read_settings();
    const bool is_fresh = state.progress.steps == 0 && state.history.stages.empty();
    restore_model(found);
    for (std::size_t head = 0; const json& on : heads.array())
        state.model.set->switch_head(network, head++, on != 0);
    state.optimiser->visit_settings(stored_option);
    restore_progress(state, copy);
    state.model.set->draws = draw_counter{std::max(found.draws, copy.progress.draws)};
    if (has_history)
        return resume_history(state, std::move(past), saved, given, is_fresh, same_program);
    state.history.stages.clear();
    state.history.resume_as_it_is();
}

} // namespace nnet::detail
