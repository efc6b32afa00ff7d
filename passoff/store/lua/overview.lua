-- What an operator looks at. Nothing here writes, and nothing grows with the number of jobs.
local STATUSES = {'queued', 'scheduled', 'started', 'deferred', 'finished', 'failed', 'canceled', 'skipped'}

local function all_holders()
  local holders = {}
  for i, name in ipairs(call('ZRANGE', key.leases, 0, -1)) do
    local holder = call('HMGET', key.holder .. name, 'worker', 'serves')
    holders[i] = {
      worker = holder[1], host = call('HGET', key.worker .. holder[1], 'hostname'), quiet = is_quiet(name),
      serves = holder[2] and cjson.decode(holder[2]) or {}, running = call('ZCARD', key.held .. name),
    }
  end
  return holders
end

function ops.overview()
  local functions, lines = {}, all_lines()
  for i, fn in ipairs(call('HKEYS', key.catalog)) do
    local jobs = {}
    for _, status in ipairs(STATUSES) do jobs[status] = call('ZCARD', index(fn, status)) end
    functions[i] = {name = fn, jobs = jobs}
  end
  for _, line in ipairs(lines) do
    head_of(line)
    local oldest = load(line.head)
    line.depth, line.waited = call('ZCARD', key.line .. line.name), oldest and now - oldest.since or 0
  end
  return {
    functions = functions, lines = lines, holders = all_holders(), images = call('HGET', key.scaler, 'images'),
    suspended = call('EXISTS', key.suspended) == 1, paused = call('SMEMBERS', key.paused),
    queues = call('SMEMBERS', key.queues), prefix = key.queue,
  }
end

function ops.history(op)
  if call('EXISTS', key.job .. op.id) == 0 then return false end
  local latest = call('XREVRANGE', key.results .. op.id, '+', '-', 'COUNT', 1)[1]
  return {log = call('LRANGE', key.log .. op.id, 0, -1), traceback = latest and as_map(latest[2]).exc_string}
end
