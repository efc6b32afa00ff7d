-- The catalog: what workers tell gateways about their functions.
function ops.publish(op)
  call('SET', key.format, FORMAT, 'NX')
  for name, spec in pairs(op.specs) do
    if op.replace or call('HEXISTS', key.catalog, name) == 0 then
      call('HSET', key.catalog, name, spec)
      set_cron(name, op.ticks[name])
    end
  end
  announce(channel.changes, 'catalog')
end

function ops.catalog()
  return call('HVALS', key.catalog)
end

function ops.ping()
  return true
end
