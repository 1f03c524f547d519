# Eight independent tasks. Dealt to two workers in turn, all the long ones go to the same worker.
version: 1
tasks:
  - {id: a, time: 3ms}
  - {id: b, time: 1ms}
  - {id: c, time: 3ms}
  - {id: d, time: 1ms}
  - {id: e, time: 3ms}
  - {id: f, time: 1ms}
  - {id: g, time: 3ms}
  - {id: h, time: 1ms}
