"""The web app behind the nodes' gallery and the sidebar: its batches, clicks and routes."""
