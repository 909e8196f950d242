"""Order promising. Pure: no SQL, protobuf, I/O or clock.

Days are `date.toordinal()` numbers in the site's time zone. Quantities are exact decimals in base
units. A single site that no table names has the name "".

Layers, each importing only earlier ones: the model (`promise`, `planning_data`, `calendar`,
`reservation`, `reservation_index`), `atp`, `planning_state`, `ctp`, `rescheduling`, and then
`reconciliation`, `replanning`, `risk` and `repromising`.
"""
