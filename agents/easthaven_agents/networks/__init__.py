"""The networks, in the forms that play without torch."""
