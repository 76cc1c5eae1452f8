// Compiles doctest's runner and main() once, for every test program.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <map>
#include <string>
#include <string_view>

#include "support/children.hpp"

std::map<std::string, children::action>& children::parts() {
    static std::map<std::string, action> by_name;
    return by_name;
}

int main(int argc, char** argv) {
    if (argc > 2 && std::string_view{argv[1]} == "--play")
        children::part::play(argv[2], {argv + 3, argv + argc});
    return doctest::Context{argc, argv}.run();
}
