"""Users' own files: video, pictures, arrays and tables. Nothing here imports PyBullet."""
