-- One run of the script is one batch of operations. This is their only way to Redis, and what they share.
local M = {}

local redis_call = redis.call
-- About 15 ms. Redis serves nobody else meanwhile.
local MOST_WORK = 5000
-- Lua's stack holds 8,000 values.
local MOST_ARGUMENTS = 4000

local work, deferred, has_written = 0, {}, false

local function send(key)
  local command = deferred[key]
  deferred[key] = nil
  redis_call(unpack(command))
end

-- Sees every deferred write to `key`. Before a command that names several keys, call `flush`.
function M.call(command, key, ...)
  if deferred[key] then send(key) end
  work = work + 1
  return redis_call(command, key, ...)
end

-- Adds a member, or a pair of values, to the one command that this batch sends for `key`.
function M.defer(command, key, first, second)
  local pending = deferred[key]
  if pending then
    local length = #pending
    if pending[1] == command and length < MOST_ARGUMENTS then
      pending[length + 1], pending[length + 2] = first, second
      return
    end
    send(key)
  end
  work = work + 1
  deferred[key] = {command, key, first, second}
  -- A full Redis refuses only a script's first write. Sent at once, that fails the operation that asked for it.
  if not has_written then
    send(key)
    has_written = true
  end
end

-- As `defer`, for the member `id .. suffix` of each id. With no `score`, the command takes members alone.
function M.defer_all(command, key, score, ids, suffix)
  if score then M.defer(command, key, score, ids[1] .. suffix) else M.defer(command, key, ids[1] .. suffix) end
  if #ids == 1 then return end
  local pending = deferred[key] or {command, key}
  local length = #pending
  for i = 2, #ids do
    if score then length, pending[length + 1] = length + 1, score end
    length, pending[length + 1] = length + 1, ids[i] .. suffix
  end
  deferred[key] = pending
end

-- For work that frees Redis. A full one lets a script write once it has run a command that deletes.
function M.override_full()
  redis_call('HDEL', 'passoff:clock', '')
end

function M.flush()
  for key in pairs(deferred) do send(key) end
end

-- Counts the cost of a slow command, in ordinary commands.
function M.spend(amount)
  work = work + amount
end

function M.is_spent()
  return work > MOST_WORK
end

-- Makes a function of one key that computes each answer once in a batch. Also returns the answers.
function M.memoize(compute)
  local answers = {}
  return function(key)
    local answer = answers[key]
    if answer == nil then
      answer = compute(key)
      answers[key] = answer
    end
    return answer
  end, answers
end

local news, closers = {}, {}

-- Each text is published once, when the batch is done. It is one word, or several with spaces between them.
function M.announce(channel, text)
  local words = news[channel]
  if words then words[text] = true else news[channel] = {[text] = true} end
end

function M.on_close(close)
  closers[#closers + 1] = close
end

function M.close()
  for _, close in ipairs(closers) do close() end
  M.flush()
  for channel, words in pairs(news) do
    local list = {}
    for word in pairs(words) do list[#list + 1] = word end
    redis_call('PUBLISH', channel, table.concat(list, ' '))
  end
end

return M
