"""The protocols on everyday photos and footage: LFW, CFP, television clips and covered faces."""
