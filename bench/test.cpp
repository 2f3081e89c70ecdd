// What the compilers are timed on.
#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>
template class std::deque<std::string>;
template class std::map<std::string, std::vector<double>>;
template class std::vector<std::string>;
template class std::binomial_distribution<int>;
void order(std::deque<std::string> &d) { std::stable_sort(d.begin(), d.end()); }
