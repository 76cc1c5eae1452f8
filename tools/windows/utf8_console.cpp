// Has the console show a program's output as UTF-8, until the program ends.
#include <windows.h>

namespace {

class utf8_console {
public:
    utf8_console() noexcept { SetConsoleOutputCP(CP_UTF8); }
    utf8_console(const utf8_console&) = delete;
    utf8_console& operator=(const utf8_console&) = delete;
    ~utf8_console() { SetConsoleOutputCP(before_); }

private:
    UINT before_ = GetConsoleOutputCP();
};

const utf8_console console;

} // namespace
