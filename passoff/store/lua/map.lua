-- What a parent and its forks write and read.
function ops.put_items(op)
  if not write(op) then return false end
  local fields = {}
  for i, item in ipairs(op.items) do
    fields[2 * i - 1], fields[2 * i] = op.key .. ':i' .. (op.first + i - 1), item
  end
  call('HSET', key.items .. op.id, unpack(fields))
  return true
end

ops.fork = leaving(function(job, op)
  job.round, job.map, job.alone = (job.round or 0) + 1, op.map, nil
  call('ZADD', registry('deferred', job.origin), math.floor(now / 1000), job.id)
  settle(job, 'deferred')
  for number = 0, op.map.forks - 1 do
    create({
      id = fork_id(job, number), parent = job.id, round = job.round, task = op.task, fork = number,
      forks = op.map.forks, fn = job.fn, queue = job.queue, level = job.level, origin = job.origin,
      keep = job.keep, timeout = job.timeout, retries = job.retries,
    }, op.record)
  end
end)

-- An item whose next try is due, or else the first that nobody has taken. After a retry by hand, some have results.
local function take_item(parent)
  local map, state, later = parent.map, key.map .. parent.id, key.later .. parent.id
  local first = call('ZRANGE', later, 0, 0, 'WITHSCORES')
  if first[1] and tonumber(first[2]) <= now then
    call('ZREM', later, first[1])
    return tonumber(first[1])
  end
  for _ = 1, 1000 do
    local item = call('HINCRBY', state, 'next', 1) - 1
    if item >= map.count then return nil, first[1] and first[2] - now end
    if call('HEXISTS', key.items .. parent.id, map.key .. ':r' .. item) == 0 then return item end
  end
  return nil, 0
end

-- Settles the fork's item, if there is an `outcome`, and gives it the next. A fork keeps its item across attempts.
-- With no item to give, the reply has a `wait` if there may be one later.
function ops.next_item(op)
  local written = write(op)
  if not written then return false end
  local fork, wait = load(op.id), nil
  local parent = parent_of(fork)
  if parent and op.outcome and written ~= 'before' then settle_item(fork, parent, op.outcome) end
  if not (parent and parent.map) then return {} end

  if not fork.item and call('HEXISTS', key.map .. parent.id, 'failure') == 0 then
    if op.take then fork.item, wait = take_item(parent) else wait = 0 end
    if fork.item then
      call('HINCRBY', key.map .. parent.id, 'busy', 1)
      call('ZADD', key.held .. fork.holder, now + fork.timeout, fork.id)
    end
  end
  call('HSET', key.job .. fork.id, 'passoff', cjson.encode(fork))
  if not fork.item then return {wait = wait} end
  return {
    item = fork.item,
    json = call('HGET', key.items .. parent.id, parent.map.key .. ':i' .. fork.item),
    tries = tonumber(call('HGET', key.map .. parent.id, 'tries:' .. fork.item)) or 0,
  }
end

function ops.results(op)
  if not write(op) then return false end
  local results, size = {}, 0
  for item = op.first, math.min(op.first + 5000, op.count) - 1 do
    results[#results + 1] = call('HGET', key.items .. op.id, op.key .. ':r' .. item)
    size = size + #results[#results]
    if size > 4000000 then break end
  end
  return results
end
