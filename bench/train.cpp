// What the compilers are profiled on.
#include <regex>
bool matches(const char *text, const char *pattern) { return std::regex_search(text, std::regex(pattern)); }
