// Gives a program Kaldi's flags, configuration files and log lines.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/io/kaldi/options.hpp"

namespace CLI { // NOLINT(readability-identifier-naming)
class App;      // NOLINT(readability-identifier-naming)
} // namespace CLI

namespace tools {

/// Thrown to end a program that has said all it has to say.
struct early_exit {
    int status = 0;
};

class command_line {
public:
    command_line(std::string program, std::string purpose, std::vector<std::string> arguments);
    command_line(const command_line&) = delete;
    command_line& operator=(const command_line&) = delete;
    ~command_line();

    /// `names` is like "--new-name,--old-name", and `value` holds the default.
    void add(const std::string& names, bool& value, const std::string& meaning);
    void add(const std::string& names, int& value, const std::string& meaning);
    void add(const std::string& names, std::size_t& value, const std::string& meaning);
    void add(const std::string& names, float& value, const std::string& meaning);
    void add(const std::string& names, std::string& value, const std::string& meaning);

    /// For a flag that Kaldi's program has and this one lacks, so that the error can say so.
    void refuse(const std::string& name) { refused_.push_back(name); }

    /// Sets the flags' values, and gives the arguments after them. If there are not `least` to
    /// `most`, it prints the usage and ends the program with status 1.
    std::vector<std::string> parse(std::string_view usage, std::size_t least, std::size_t most);

    /// After `parse`, for arguments that do not suit the flags.
    [[noreturn]] void end_with_usage() const;

    /// The user wrote the arguments, so they may be commands.
    [[nodiscard]] nnet::kaldi::allow allowed() const { return {true, commands_in_files_}; }

    /// Prints "LOG (program[nnet]) message". Kaldi's scripts count on two fields before a message.
    void log(std::string_view message, std::string_view level = "LOG") const;

private:
    void apply(const std::vector<std::string>& flags);

    std::string program_;
    std::string purpose_;
    std::vector<std::string> arguments_;
    std::unique_ptr<CLI::App> flags_;
    std::vector<std::string> refused_;
    std::string usage_;
    std::string configuration_;
    int verbosity_ = 0;
    bool help_ = false;
    bool print_arguments_ = true;
    bool commands_in_files_ = false;
};

} // namespace tools
