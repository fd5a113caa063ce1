"""Options, inputs and process settings that several commands share."""
