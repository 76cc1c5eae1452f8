// A bar that shows how far an epoch has come.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iomanip>
#include <iostream>
#include <string>

#include "nnet/core/error.hpp"
#include "nnet/loss/statistics.hpp"
#include "nnet/system/process.hpp"
#include "nnet/train/reports.hpp"

namespace nnet {

/// A callback for `trainer::on_progress`. It writes to standard error: a moving bar on a terminal,
/// and elsewhere plain lines.
class progress_bar {
public:
    /// Off a terminal, it writes a line every so many seconds, and at the end of each epoch.
    /// Any other stream than standard error counts as no terminal.
    explicit progress_bar(double line_seconds = 30, std::ostream& out = std::cerr)
        : line_seconds_{line_seconds}, out_{&out} {}

    void operator()(const progress& now) {
        const std::string epoch = detail::text("epoch ", std::setw(2), now.epoch);
        if (out_ == &std::cerr && detail::errors_go_to_a_terminal()) {
            // Wrapping is off while it is drawn, or a narrow terminal would fill with old bars.
            *out_ << "\r\x1b[?7l" + epoch + bar(now) + figures(now) + "\x1b[K\x1b[?7h" +
                         (now.finished ? "\n" : "");
        } else if (now.finished || now.seconds >= last_line_ + line_seconds_) {
            *out_ << epoch + ": " + figures(now) + '\n' << std::flush;
            last_line_ = now.finished ? 0 : now.seconds;
        }
    }

private:
    static constexpr std::size_t width = 24;

    static std::string bar(const progress& now) {
        if (now.rows == 0) return " ";
        std::string cells(std::min(now.rows_done, now.rows) * width / now.rows, '=');
        cells.resize(width, ' ');
        return " [" + cells + "] ";
    }

    static std::string figures(const progress& now) {
        std::string line = "loss";
        for (const loss_statistics& head : now.statistics)
            line += detail::text(' ', std::fixed, std::setprecision(4), head.average_loss());
        line +=
            detail::text(", ", std::fixed, std::setprecision(0), now.rows_per_second, " rows/s, ");
        const auto seconds = [](double time) {
            return detail::text(std::fixed, std::setprecision(1), time, " s");
        };
        if (now.finished) return line + seconds(now.seconds);
        if (now.rows < now.rows_done || now.rows_per_second == 0)
            return detail::text(line, now.rows_done, " rows");
        return line + seconds(static_cast<double>(now.rows - now.rows_done) / now.rows_per_second) +
               " left";
    }

    double line_seconds_;
    std::ostream* out_;
    double last_line_ = 0;
};

} // namespace nnet
