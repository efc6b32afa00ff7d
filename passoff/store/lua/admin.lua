-- Finding jobs, and acting on many. No operation reads more than a page's worth.
local function indexes_of(op)
  local names = {}
  for _, fn in ipairs(op.fn and {op.fn} or call('HKEYS', key.catalog)) do
    for _, status in ipairs(op.statuses) do names[#names + 1] = index(fn, status) end
  end
  return names
end

-- Newest first. A page goes on from the time and id at which the last one ended, so new jobs do not shift it.
function ops.list_jobs(op)
  local found, total = {}, 0
  for _, name in ipairs(indexes_of(op)) do
    total = total + call('ZCARD', name)
    local first = op.since and call('ZCOUNT', name, op.since + 1, '+inf') or 0
    for _, id in ipairs(op.since and call('ZRANGEBYSCORE', name, op.since, op.since) or {}) do
      if id >= op.id then first = first + 1 end
    end
    local page = call('ZREVRANGE', name, first, first + op.count, 'WITHSCORES')
    for i = 1, #page, 2 do found[#found + 1] = {id = page[i], since = tonumber(page[i + 1])} end
  end
  table.sort(found, function(a, b) return a.since > b.since or (a.since == b.since and a.id > b.id) end)
  local jobs = {}
  for i = 1, math.min(#found, op.count) do
    local facts = facts_of(found[i].id)
    if facts then jobs[#jobs + 1], facts.result, facts.data = facts, nil, false end
  end
  return {jobs = jobs, total = total, last = #found > op.count and found[op.count]}
end

function ops.detail(op)
  local facts = facts_of(op.id)
  if not facts then return false end
  local steps, cursor = {}, '0'
  repeat
    local page = call('HSCAN', key.steps .. op.id, cursor, 'MATCH', 'step:*', 'COUNT', 100)
    for field, record in pairs(as_map(page[2])) do
      steps[#steps + 1] = {string.sub(field, 6), string.match(record, '^[^\n]*')}
    end
    cursor = page[1]
  until cursor == '0' or #steps >= 1000
  return {facts = facts, payload = call('HGET', key.job .. op.id, 'data'), steps = steps, more = cursor ~= '0'}
end

-- Only jobs that had failed by `before`, so that one which fails again is not retried twice.
function ops.retry_failed(op)
  local count, seen = 0, 0
  for _, name in ipairs(indexes_of(op)) do
    for _, id in ipairs(call('ZRANGEBYSCORE', name, '-inf', op.before or now, 'LIMIT', 0, 200 - seen)) do
      local job = load(id)
      if job then revive(job) else call('ZREM', name, id) end
      count, seen = count + (job and 1 or 0), seen + 1
    end
  end
  return {count = count, seen = seen, before = op.before or now}
end

function ops.pause_queue(op)
  call(op.paused and 'SADD' or 'SREM', key.paused, op.queue)
  announce(channel.wake, 'work')
end

function ops.statistics(op)
  local minutes, last = {}, math.floor(now / 60000)
  for minute = last - op.minutes + 1, last do
    minutes[#minutes + 1] = {minute * 60, call('HGETALL', key.minute .. minute)}
  end
  return {totals = call('HGETALL', key.totals), minutes = minutes}
end
