// Routes pairs to named outputs. A pair for a named output has the form ((marker, name), (key,
// value)), so the code that runs user functions needs no special case.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "pipeline/sink.h"

namespace mrfast {

class Router final : public Sink {
 public:
  struct Route {
    std::string name;
    std::shared_ptr<Sink> sink;
    std::vector<Pair> pending;
    uint64_t pair_count = 0;
  };

  // `main_sink` must outlive the router.
  Router(Sink& main_sink, std::string marker, std::vector<Route> routes)
      : main_sink_(&main_sink), marker_(std::move(marker)), routes_(std::move(routes)) {}

  void write(std::span<const Pair> pairs) override {
    main_pairs_.clear();
    for (const Pair& pair : pairs) {
      if (has_marker(pair)) {
        find_pending_pairs(pair.key.items()[1].text())
            .push_back({pair.value.items()[0], pair.value.items()[1]});
      } else {
        main_pairs_.push_back(pair);
      }
    }
    if (!main_pairs_.empty()) main_sink_->write(main_pairs_);
    for (Route& output : routes_) {
      output.pair_count += output.pending.size();
      if (!output.pending.empty()) output.sink->write(std::exchange(output.pending, {}));
    }
  }

  void close() override {
    main_sink_->close();
    for (const Route& output : routes_) output.sink->close();
  }

  const std::vector<Route>& routes() const { return routes_; }

 private:
  static bool is_two_tuple(Value value) { return value.is(Tag::Tuple) && value.size() == 2; }

  bool has_marker(const Pair& pair) const {
    if (!is_two_tuple(pair.key) || !is_two_tuple(pair.value)) return false;
    const std::span<const Value> key = pair.key.items();
    return key[0].is(Tag::Str) && key[0].text() == marker_ && key[1].is(Tag::Str);
  }

  std::vector<Pair>& find_pending_pairs(std::string_view name) {
    const auto match = std::ranges::find(routes_, name, &Route::name);
    if (match != routes_.end()) return match->pending;
    throw RecordError("only a mapper or a reducer can write to the output " + std::string(name));
  }

  Sink* main_sink_;
  std::string marker_;
  std::vector<Route> routes_;
  std::vector<Pair> main_pairs_;
};

}  // namespace mrfast
