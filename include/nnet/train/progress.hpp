// How far an epoch has come, and a bar that shows it.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <iomanip>
#include <iostream>
#include <span>
#include <string>

#include "nnet/core/error.hpp"
#include "nnet/loss/statistics.hpp"

namespace nnet {

struct progress {
    std::size_t epoch = 0; ///< Counted from 1.
    std::size_t rows_done = 0;
    std::size_t rows = 0;
    double seconds = 0;
    /// Of this epoch so far, for each head. They lie in the trainer.
    std::span<const loss_statistics> statistics = {};
};

/// A callback for `trainer::on_progress` that writes to standard error: a moving bar on a terminal,
/// and elsewhere one line for each epoch.
struct progress_bar {
    void operator()(const progress& now) const {
        const bool terminal = ::isatty(STDERR_FILENO) != 0;
        const bool finished = now.rows_done == now.rows;
        if (!terminal && !finished) return;
        const double done =
            now.rows == 0 ? 1 : static_cast<double>(now.rows_done) / static_cast<double>(now.rows);
        const double speed =
            now.seconds == 0 ? 0 : static_cast<double>(now.rows_done) / now.seconds;
        std::string bar(static_cast<std::size_t>(done * width), '=');
        bar.resize(width, ' ');
        std::string losses = "loss";
        for (const loss_statistics& head : now.statistics)
            losses += detail::text(' ', std::fixed, std::setprecision(4), head.average_loss());
        const std::string figures = detail::text(
            std::fixed, losses, std::setprecision(0), ", ", speed, " rows/s, ",
            std::setprecision(1), finished ? now.seconds : now.seconds * (1 - done) / done,
            finished ? " s" : " s left");
        const std::string epoch = detail::text("epoch ", std::setw(2), now.epoch);
        // Wrapping is off while the bar is drawn, or a narrow terminal would fill with old bars.
        if (terminal)
            std::cerr << "\r\x1b[?7l" + epoch + " [" + bar + "] " + figures + "\x1b[K\x1b[?7h";
        else
            std::cerr << epoch + ": " + figures;
        if (finished) std::cerr << '\n';
    }

private:
    static constexpr std::size_t width = 24;
};

} // namespace nnet
