// The tables of the pages that the scaling benchmarks write.

#ifndef MVCCKIT_BENCHMARKS_SCALING_MARKDOWN_H_
#define MVCCKIT_BENCHMARKS_SCALING_MARKDOWN_H_

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "benchmarks/scaling/load.h"

namespace bench {

using Row = std::vector<std::string>;

inline std::string figure(double value) {
  return value >= 100 ? absl::StrFormat("%.0f", value) : absl::StrFormat("%.3g", value);
}

inline std::string table_row(const Row& cells) {
  return absl::StrCat("| ", absl::StrJoin(cells, " | "), " |\n");
}

inline std::string table_head(const Row& cells) {
  return table_row(cells) + table_row(Row(cells.size(), "---"));
}

// The last columns are the contenders of `load`.
inline std::string table_head(Row cells, const Load& load) {
  for (const Contender& contender : load.contenders) cells.push_back(contender.name);
  return table_head(cells);
}

// `cells`, and then cell(contender) under the columns of `all`, which has every contender of
// `load`.
inline std::string table_row(Row cells, const Load& all, const Load& load, auto cell) {
  auto next = load.contenders.begin();
  for (const Contender& column : all.contenders) {
    const bool takes_part = next != load.contenders.end() && next->name == column.name;
    cells.push_back(takes_part ? cell(*next++) : "");
  }
  return table_row(cells);
}

}  // namespace bench

#endif  // MVCCKIT_BENCHMARKS_SCALING_MARKDOWN_H_
