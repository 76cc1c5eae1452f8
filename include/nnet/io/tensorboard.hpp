// Writes event files for TensorBoard. It needs protozero, nlohmann/json and Boost.CRC.
//
// A file is a series of records: a 64-bit length, its checksum, an `Event` message, its checksum.
#pragma once

#include "nnet/core/hide_macros.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/protobuf.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/subnormals.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/system/process.hpp"
#include "nnet/train/reports.hpp"

namespace nnet {
namespace detail {

/// The field numbers of TensorBoard's event.proto and summary.proto.
namespace event_field {
inline constexpr protozero::pbf_tag_type wall_time = 1, step = 2, file_version = 3, summary = 5,
                                         session_log = 7;
inline constexpr protozero::pbf_tag_type value = 1, tag = 1, simple_value = 2, histogram = 5;
inline constexpr protozero::pbf_tag_type min = 1, max = 2, count = 3, sum = 4, sum_squares = 5,
                                         bucket_limit = 6, bucket = 7;
inline constexpr protozero::pbf_tag_type status = 1;
} // namespace event_field

template <class Number>
std::string little_endian(Number value) {
    std::string bytes;
    for (std::size_t byte = 0; byte < sizeof value; ++byte)
        bytes += static_cast<char>(value >> (8 * byte));
    return bytes;
}

/// The bytes, then their CRC-32C, which the format rotates and shifts.
inline std::string with_checksum(const std::string& bytes) {
    boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
    crc.process_bytes(bytes.data(), bytes.size());
    const auto sum = static_cast<std::uint32_t>(crc.checksum());
    return bytes + little_endian<std::uint32_t>((sum >> 15U | sum << 17U) + 0xA282EAD8U);
}

/// Equal buckets between the least and the greatest value.
inline void write_histogram(protozero::pbf_writer out, const std::vector<double>& values) {
    const auto [least, most] = std::ranges::minmax(values);
    std::vector<double> counts(least == most ? 1 : 30);
    const double width = (most - least) / static_cast<double>(counts.size());
    std::vector<double> limits;
    for (std::size_t bucket = 1; bucket < counts.size(); ++bucket)
        limits.push_back(least + width * static_cast<double>(bucket));
    double sum = 0;
    double squares = 0;
    for (const double value : values) {
        ++counts[static_cast<std::size_t>(std::ranges::lower_bound(limits, value) -
                                          limits.begin())];
        sum += value;
        squares += value * value;
    }
    limits.push_back(most);
    out.add_double(event_field::min, least);
    out.add_double(event_field::max, most);
    out.add_double(event_field::count, static_cast<double>(values.size()));
    out.add_double(event_field::sum, sum);
    out.add_double(event_field::sum_squares, squares);
    out.add_packed_double(event_field::bucket_limit, limits.begin(), limits.end());
    out.add_packed_double(event_field::bucket, counts.begin(), counts.end());
}

} // namespace detail

/// A new event file in a folder, which is one run to TensorBoard. Copies write to the same file.
/// Each entry is flushed, so a crash loses none.
class tensorboard {
public:
    explicit tensorboard(const std::filesystem::path& folder)
        : path_{folder / detail::text("events.out.tfevents.", std::llround(now() * 1e6), ".nnet.",
                                      detail::process_id())} {
        std::error_code failure;
        std::filesystem::create_directories(folder, failure);
        if (failure)
            detail::fail<file_error>(detail::path_text(folder),
                                     ": cannot make the folder: ", failure.message());
        file_->out.open(path_, std::ios::binary | std::ios::app);
        write(0, [](auto& event) {
            event.add_string(detail::event_field::file_version, "brain.Event:2");
        });
    }

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    void scalar(std::string_view tag, double value, std::size_t step) const {
        const detail::keep_subnormals exact;
        write_value(tag, step, [&](auto& entry) {
            entry.add_float(detail::event_field::simple_value, static_cast<float>(value));
        });
    }

    /// Leaves out values that are not finite, and writes nothing if that leaves none.
    template <std::ranges::input_range Values>
    void histogram(std::string_view tag, const Values& values, std::size_t step) const {
        const detail::keep_subnormals exact;
        std::vector<double> finite;
        for (const auto value : values)
            if (const auto real = static_cast<double>(value); detail::is_finite(real))
                finite.push_back(real);
        if (finite.empty()) return;
        write_value(tag, step, [&](auto& entry) {
            detail::write_histogram({entry, detail::event_field::histogram}, finite);
        });
    }

    /// Records the trainer's rate and its loss over each `every` steps, and each epoch's training
    /// and validation figures. Where the trainer goes on from a checkpoint, loaded before or after
    /// this call, TensorBoard drops what had been recorded beyond it.
    void watch(auto& trainer, std::size_t every = 100) const {
        const auto run = std::make_shared<run_mark>();
        // A trainer that has taken no step may be about to load a checkpoint.
        if (trainer.steps() > 0) {
            start_session(trainer.steps() + 1);
            run->steps = trainer.steps();
        }
        trainer.on_step(every, [board = *this, run](const progress& now) {
            board.go_on_to(now.steps, now.steps - 1, *run);
            board.record(now, *run);
        });
        trainer.on_epoch([board = *this, run](const epoch_report& report) {
            board.go_on_to(report.steps, report.steps, *run);
            board.record("epoch/training", report.training, report.steps);
            board.record("epoch/validation", report.validation, report.steps);
        });
    }

private:
    struct event_file {
        std::ofstream out;
        std::size_t unused_step = 0; ///< No value has this step, or a later one.
    };

    /// Where a watched trainer was at its last record.
    struct run_mark {
        std::optional<std::size_t> steps = {};
        std::size_t epoch = 0;
        std::vector<loss_statistics::sums> heads = {};
    };

    static double now() {
        return std::chrono::duration<double>{std::chrono::system_clock::now().time_since_epoch()}
            .count();
    }

    static std::string of_head(std::string_view tag, std::size_t head,
                               std::span<const loss_statistics> heads) {
        if (!heads[head].name().empty()) return detail::text(tag, '/', heads[head].name());
        return heads.size() == 1 ? std::string{tag} : detail::text(tag, "/head_", head);
    }

    /// TensorBoard drops all earlier values from this step on.
    void start_session(std::size_t step) const {
        write(step, [](auto& event) {
            constexpr int start = 1;
            protozero::pbf_writer{event, detail::event_field::session_log}.add_enum(
                detail::event_field::status, start);
        });
    }

    /// Starts a session at a run's first record, and when the last record came after `passed`,
    /// which means that the trainer has gone back.
    void go_on_to(std::size_t step, std::size_t passed, run_mark& run) const {
        if (!run.steps) {
            start_session(std::max(step, file_->unused_step));
        } else if (*run.steps > passed) {
            start_session(step);
            run = {};
        }
        run.steps = step;
    }

    void record(const progress& now, run_mark& before) const {
        if (before.epoch != now.epoch) before = {before.steps, now.epoch};
        before.heads.resize(now.statistics.size());
        for (std::size_t head = 0; head < now.statistics.size(); ++head) {
            const loss_statistics::sums all = now.statistics[head].totals();
            loss_statistics::sums& old = before.heads[head];
            if (all.weight <= old.weight) old = {}; // the statistics have been reset
            if (all.weight != 0)
                scalar(of_head("step/loss", head, now.statistics),
                       (all.loss - old.loss) / (all.weight - old.weight), now.steps);
            old = all;
        }
        scalar("step/learn_rate", now.learn_rate, now.steps);
        if (now.gradient_norm != 0) scalar("step/gradient_norm", now.gradient_norm, now.steps);
    }

    void record(const std::string& tag, std::span<const loss_statistics> heads,
                std::size_t step) const {
        for (std::size_t head = 0; head < heads.size(); ++head) {
            scalar(of_head(tag + "_loss", head, heads), heads[head].average_loss(), step);
            if (heads[head].has_accuracy())
                scalar(of_head(tag + "_accuracy", head, heads), heads[head].accuracy(), step);
        }
    }

    void write_value(std::string_view tag, std::size_t step, const auto& fill) const {
        detail::json_text(tag); // a string of protobuf must be UTF-8 too
        write(step, [&](protozero::pbf_writer& event) {
            protozero::pbf_writer summary{event, detail::event_field::summary};
            protozero::pbf_writer entry{summary, detail::event_field::value};
            entry.add_string(detail::event_field::tag, tag.data(), tag.size());
            fill(entry);
        });
        file_->unused_step = std::max(file_->unused_step, step + 1);
    }

    void write(std::size_t step, const auto& fill) const {
        std::string message;
        protozero::pbf_writer event{message};
        event.add_double(detail::event_field::wall_time, now());
        event.add_int64(detail::event_field::step, static_cast<std::int64_t>(step));
        fill(event);
        file_->out << detail::with_checksum(detail::little_endian<std::uint64_t>(message.size()))
                   << detail::with_checksum(message) << std::flush;
        if (!file_->out)
            detail::fail<file_error>(detail::path_text(path_),
                                     ": cannot write it: ", detail::last_system_error());
    }

    std::filesystem::path path_;
    std::shared_ptr<event_file> file_ = std::make_shared<event_file>();
};

} // namespace nnet

#include "nnet/core/restore_macros.hpp"
