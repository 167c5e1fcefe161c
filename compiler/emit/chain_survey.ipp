// The kernel that looks at a chain's masks: a work-group for each tile.
#pragma once

#include <algorithm>

#include "chain_kernel.hpp"
#include "scope.hpp"
#include "team_fold.hpp"

namespace kiln::detail {

KILN_INLINE Launch survey_launch(const Graph& graph, const BoundChain& chain, const Target& target) {
  const Chain::Survey& survey = *chain.survey;
  const Extent& extent = chain.extent;
  const int width = target.gpu ? 1 : chain.tile.width;
  Writer out(graph, target, chain.wide);
  KernelSource& source = out.draft.source;
  source.name = "survey_masks";
  source.kind = "reduce";
  source.expression = "which tiles of a chain its masks leave out, and which they leave whole";
  source.group_size = target.gpu ? std::min({target.max_group_size, chain.tile.rows * chain.tile.columns / 4, 512}) : 1;
  out.elements = extent.elements();

  const std::string rows = out.size("rows", extent.rows), columns = out.size("columns", extent.columns);
  const std::string tiles = out.size("tiles", chain.column_tiles()),
                    row_tiles = out.size("row_tiles", chain.row_tiles());
  out.write("enum {{ ROWS = {}, COLUMNS = {}, WIDTH = {}, THREADS = {} }};", chain.tile.rows, chain.tile.columns, width,
            source.group_size);
  out.write("const {0} first_column = group % {1} * COLUMNS, first_row = group / {1} % {2} * ROWS;", out.index(), tiles,
            row_tiles);
  out.write("const {} batch = group / {} / {} * {};", out.index(), tiles, row_tiles,
            out.size("repeats", survey.repeats));
  out.write("{} state = {};", out.type(i32, width), survey.dead < 0 ? tile_is_live : 0);
  out.open("for (int turn = 0; turn < ROWS / WIDTH * COLUMNS / THREADS; ++turn)");
  out.write("const int place = turn * THREADS + (int)get_local_id(0);");
  out.write("const {} column = min(first_column + place % COLUMNS, {} - 1);", out.index(), columns);
  out.write("const {} row = min(first_row + place / COLUMNS * WIDTH, {} - 1);", out.index(), rows);
  const Section section{.space = {}, .reads = {}, .code = survey.code, .reason = {}};
  Scope scope(out, section,
              {{{"batch", extent.batches}, {"column", extent.columns}, {"row", extent.rows}},
               width,
               1,
               width > 1 ? rows + " - row" : ""});
  for (const auto& [holds, otherwise] :
       {std::pair(survey.dead, tile_is_live), std::pair(survey.open, tile_is_masked)}) {
    if (holds >= 0)
      out.write("state |= {0} ? ({1})0 : ({1}){2};", scope.value(holds), out.type(i32, width), +otherwise);
  }
  out.close();
  const std::string own = fold_lanes(out, Op::bitwise_or, {"state", i32}, width);
  out.write("const int found = {};", fold_team(out, Op::bitwise_or, {own, i32}, 1, source.group_size, 1));
  out.write("if (get_local_id(0) == 0) {}[group] = (uchar)found;", out.storage(chain.states, true).pointer);

  Command& command = out.draft.launch.command;
  command.groups = command.bytes = graph[chain.states].size;
  command.reason = "a chain asks which tiles it may skip";
  return finish(std::move(out.draft), out.target);
}

}  // namespace kiln::detail
